"""The Isaac Lab task, registered on import. Constructing it requires the `isaaclab` extra."""

import contextlib
import io
import warnings
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from pursuit_sim.config.scenario import Scenario

TASK = "Isaac-Pursuit-Direct"

gymnasium.register(
    TASK,
    entry_point=f"{__name__}.task:PursuitTask",
    disable_env_checker=True,
    kwargs={"env_cfg_entry_point": f"{__name__}.config:PursuitTaskCfg"},
)


def make_environment(
    scenario: Scenario, count: int, device: str = "cpu"
) -> VectorEnv[Any, Any, Any]:
    """Create `count` Isaac Lab environments with the interface of `PursuitVectorEnv`.

    A process can hold one instance at a time, so close it before creating another.
    """
    import isaaclab  # noqa: F401  (imported first, so that an ImportError names it)
    import warp

    # No gradients are needed. -w suppresses Clang's many warnings about Isaac Lab's kernels.
    warp.config.enable_backward = False
    warp.config.cpu_compiler_flags = "-march=native -w"
    warnings.filterwarnings("ignore", "Newton shape color replacement", FutureWarning)
    with contextlib.redirect_stdout(io.StringIO()):
        from pursuit_training.isaaclab.vector import IsaacLabVectorEnv

        return IsaacLabVectorEnv(scenario, count, device)
