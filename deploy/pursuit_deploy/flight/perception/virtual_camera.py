"""Frames rendered from tracked poses, and the motion of the virtual evader."""

from pursuit_deploy.flight.episodes.episode_monitor import EpisodeMonitor
from pursuit_deploy.flight.messages import Frame
from pursuit_hardware.telemetry import Float64Array, Pose
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import CONTROL_DT


class VirtualCamera:
    """Owns an `EpisodeMonitor`, because the evader's trajectory follows the episode's clock.

    A pair has no virtual evader: pass the second drone's pose to `render_frame`.
    """

    def __init__(self, scenario: Scenario) -> None:
        self._monitor = EpisodeMonitor(scenario)
        self._simulator = self._monitor.simulator
        self._has_virtual_evader = not scenario.is_pair
        # Compile before the flight.
        if self._has_virtual_evader:
            self._simulator.step_evader()
        self._simulator.render()
        self.reset_episode(0, 0)

    def reset_episode(self, seed: int, episode_index: int) -> tuple[Float64Array, float]:
        """Sample an episode, and return the pursuer's start position and yaw."""
        self.episode_index, self._has_started = episode_index, False
        return self._monitor.reset_episode(seed, episode_index)

    def get_evader_state(self, stamp: float) -> tuple[Pose, Float64Array]:
        """Return the virtual evader's pose and world-frame velocity after the last step."""
        state = self._simulator.get_drone_state("evader", 0)
        return Pose(stamp, state.position, state.quaternion), state.velocity_w

    def step(self, pursuer: Pose) -> None:
        """Call before each frame of an episode. The first call does not advance the time."""
        if self._has_started and self._has_virtual_evader:
            self._simulator.step_evader()
            self._monitor.set_pose("pursuer", pursuer)
            self._simulator.apply_rules()
        self._monitor.set_pose("pursuer", pursuer)
        self._has_started = True

    def render_frame(
        self, stamp: float, pursuer: Pose, tracked_evader: Pose | None = None
    ) -> Frame:
        """Render the pursuer's view, with `tracked_evader` instead of the virtual evader."""
        virtual_evader, _ = self.get_evader_state(stamp)
        self._monitor.set_pose("pursuer", pursuer)
        self._monitor.set_pose("evader", tracked_evader or virtual_evader)
        depth, mask = self._simulator.render()
        # The virtual evader continues, as the reference for a real one.
        self._monitor.set_pose("evader", virtual_evader)
        return Frame(stamp, self.episode_index, depth[0], mask[0])

    def predict_evader_trajectory(self, seed: int, episode_index: int) -> list[Pose]:
        """Return the evader's poses, stamped from 0, for a static pursuer. Resets the episode."""
        self.reset_episode(seed, episode_index)
        if not self._has_virtual_evader:
            return []
        trajectory = []
        for step in range(self._simulator.scenario.episode.steps):
            trajectory.append(self.get_evader_state(step * CONTROL_DT)[0])
            self._simulator.step_evader()
            self._simulator.apply_rules()
        self.reset_episode(seed, episode_index)
        return trajectory
