"""The start and the termination of each episode of a flight, evaluated from poses."""

import math

from pursuit_deploy.flight.safety.guard import set_drone_state
from pursuit_hardware.telemetry import Float64Array, Pose, State
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import Evader, Outcome
from pursuit_sim.kernels.core.vector_math import get_yaw
from pursuit_sim.simulator import Role, Simulator
from pursuit_sim.utils.seeds import get_evaluation_seed


class EpisodeMonitor:
    """Episode n has the start and the rules of episode n of `pursuit eval` with the same seed."""

    def __init__(self, scenario: Scenario) -> None:
        # Nominal, because real poses already contain noise.
        self.simulator = Simulator(scenario.to_nominal(), 1, guard_scenario=scenario)
        # Compile before the flight.
        self.reset_episode(0, 0)
        self.simulator.apply_rules()
        if scenario.is_pair:
            self.simulator.compute_evader_setpoint()

    @property
    def evader_kind(self) -> Evader:
        return self.simulator.get_episode_status().evader

    @property
    def min_separation(self) -> float | None:
        """The episode's minimum distance between the drones so far, in m, if it is known."""
        distance = float(self.simulator.get_episode_status().min_separation)
        return distance if math.isfinite(distance) else None

    @property
    def follow_fraction(self) -> float | None:
        """None in a capture task."""
        status = self.simulator.get_episode_status()
        return float(status.follow_fraction) if self.simulator.scenario.is_follow else None

    def reset_episode(self, seed: int, episode_index: int) -> tuple[Float64Array, float]:
        """Sample an episode, and return the pursuer's start position and yaw."""
        self.simulator.reset_to_episode(get_evaluation_seed(seed), episode_index)
        pursuer = self.simulator.get_drone_state("pursuer", 0)
        return pursuer.position, get_yaw(pursuer.quaternion)

    def set_pose(self, role: Role, pose: Pose) -> None:
        self.simulator.set_drone_state(role, 0, position=pose.position, quaternion=pose.quaternion)

    def compute_evader_velocity(self, pursuer: State, evader: State) -> Float64Array:
        """Advance a pair's evader script by one step, and return its setpoint (m/s, room frame)."""
        set_drone_state(self.simulator, "pursuer", pursuer)
        set_drone_state(self.simulator, "evader", evader)
        return self.simulator.compute_evader_setpoint()

    def check_termination(
        self, pursuer: Pose, evader: Pose | None, is_braking: bool = False
    ) -> Outcome:
        """End a control step. Without the evader's pose, only a timeout can occur."""
        if evader is None:
            return self.simulator.advance_clock()
        self.set_pose("pursuer", pursuer)
        self.set_pose("evader", evader)
        return self.simulator.apply_rules(is_braking)
