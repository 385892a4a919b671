"""The task's Isaac Lab configuration. All other settings come from the scenario."""

from isaaclab.envs import DirectRLEnvCfg
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sim import SimulationCfg
from isaaclab.utils import configclass
from isaaclab_newton.physics import NewtonCfg, XPBDSolverCfg

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE, GRAVITY, IMAGE_SIZE, PHYSICS_DT, STATE_SIZE, SUBSTEPS

# Without joints or contacts, XPBD has no constraints to solve and only integrates.
_SOLVER = XPBDSolverCfg(class_type=f"{__package__}.solver:NewtonFreeFlightManager", iterations=0)


@configclass
class PursuitTaskCfg(DirectRLEnvCfg):
    scenario: str | Scenario = "open"  # a built-in name, a YAML file or a loaded scenario
    auto_reset: bool = True  # if False, the caller must call `restart_episodes` when episodes end

    sim: SimulationCfg = SimulationCfg(
        dt=PHYSICS_DT,
        render_interval=SUBSTEPS,
        gravity=(0.0, 0.0, -GRAVITY),
        physics=NewtonCfg(solver_cfg=_SOLVER),
    )
    decimation: int = SUBSTEPS
    # Newton isolates the environments, so all can be at the origin: they use one set of room
    # assets, and positions lose no precision to a large grid offset.
    scene: InteractiveSceneCfg = InteractiveSceneCfg(num_envs=128, env_spacing=0.0)
    compute_final_obs: bool = True

    # The task sets these from the scenario.
    episode_length_s: float = 0.0
    observation_space: object = [IMAGE_SIZE, IMAGE_SIZE]
    action_space: object = ACTION_SIZE
    state_space: object = STATE_SIZE
