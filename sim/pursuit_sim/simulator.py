"""A batch of environments, stepped by the compiled kernels."""

import functools
import importlib
import secrets
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pursuit_sim.config.random_rooms import RoomBatch
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.config.sections import Airframe, Randomisation
from pursuit_sim.constants import (
    ACTION_SIZE,
    GRAVITY,
    IMAGE_SIZE,
    STATE_SIZE,
    Evader,
    GuardViolation,
    Outcome,
)
from pursuit_sim.kernels.adapters import flight, log_replay
from pursuit_sim.kernels.core.dtypes import ENV_STATE
from pursuit_sim.kernels.core.jit import Array
from pursuit_sim.kernels.core.vector_math import get_yaw, to_rotation_matrix
from pursuit_sim.kernels.task.episodes import REPORT_ROWS, begin_episode, select_scene
from pursuit_sim.kernels.task.rules import get_follow_fraction
from pursuit_sim.kernels.task.teacher import write_teacher_action
from pursuit_sim.scene import packing
from pursuit_sim.scene.pool import (
    build_random_pool,
    build_template_pool,
    draw_rooms,
    get_room_scenario,
)
from pursuit_sim.utils.buffer_pool import BufferPool
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.memory import require_memory

# A caller holds one frame while the next is rendered, and every episode may end in the same step.
BYTES_PER_ENV = ENV_STATE.itemsize + 3 * (5 * IMAGE_SIZE**2 + 4 * STATE_SIZE)
_MIN_POOLED_FRAMES = 64  # for smaller batches, the allocator reuses memory itself
_NO_ROUTES = (np.empty((0, 3)), np.empty((0, 0)))  # waypoints, and the lengths between them
_BACKENDS = {
    "cpu": "pursuit_sim.kernels.backends.cpu.launch",
    "cuda": "pursuit_sim.kernels.backends.cuda",
}
_ALL = slice(None)

Role = Literal["pursuer", "evader"]
EnvIds = int | slice | NDArray[Any] | list[int]  # a NumPy index; an int drops the batch axis


class DroneState(NamedTuple):
    position: NDArray[np.float64]  # m, world frame
    quaternion: NDArray[np.float64]  # (w, x, y, z), body to world
    velocity_w: NDArray[np.float64]  # m/s
    rates_b: NDArray[np.float64]  # rad/s


class EpisodeStatus(NamedTuple):
    episode_index: int
    step_count: int  # control steps
    evader: Evader
    outcome: Outcome
    min_separation: float  # m between the drones' centres
    intervention_count: int
    follow_fraction: float
    is_braking: bool


class PairCommand(NamedTuple):
    """The guard's decision for one control step. While it brakes, each drone is sent its hold."""

    violation: Any  # a GuardViolation: set in the first step of an intervention, and for a fault
    is_braking: Any
    pursuer_hold: NDArray[np.float64]  # x, y and z in m, and yaw in rad
    evader_hold: NDArray[np.float64]


class Simulator:
    """Environment i runs episodes i, i + num_envs, i + 2 num_envs and so on.

    With `random_rooms`, the seed draws a pool of rooms, and episode n is in room n modulo its size.
    An episode depends on the seed and its index alone, never on the batch or the thread count.
    Each step and reset rewrites `states` and `report`, whose rows are `REPORT_ROWS`. With
    `device="cuda"`, every array and argument is on the current GPU, and only the methods of the
    first section work. `guard_scenario` gives the drone and the randomisation that the guard
    assumes, if those are not `scenario`'s; the pursuer starts at heights that this guard accepts.
    """

    def __init__(
        self,
        scenario: Scenario,
        num_envs: int,
        device: str = "cpu",
        guard_scenario: Scenario | None = None,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"the number of environments must be 1 or more, not {num_envs}")
        if device == "cpu":
            require_memory(num_envs * BYTES_PER_ENV, f"{num_envs:,} environments", "use fewer")
        self.scenario, self.num_envs, self.device = scenario, num_envs, device
        # One environment gains nothing from threads, and without them its process may fork.
        self._threaded = num_envs > 1
        guard_scenario, to_device = guard_scenario or scenario, self._backend.to_device
        pool = build_template_pool(scenario, guard_scenario)
        self._rooms: RoomBatch | None = None
        self._template = pool.params  # the values that every random room shares
        self.params, *arrays = (to_device(array) for array in pool)
        self.scene = (*arrays, to_device(scenario.sample_trajectory()))
        self.env_states = to_device(packing.pack_env_states(scenario, num_envs))
        self.states = to_device(np.zeros((num_envs, scenario.state_size), np.float32))
        self.report = to_device(np.zeros((len(REPORT_ROWS), num_envs)))
        self._all_env_ids = to_device(np.arange(num_envs))
        self._all_env_mask = to_device(np.ones(num_envs, bool))
        self._depth_pool = BufferPool((num_envs, IMAGE_SIZE**2), np.float32)
        self._mask_pool = BufferPool((num_envs, IMAGE_SIZE**2), np.uint8)
        self._seed: np.uint64 | None = None

    @functools.cached_property
    def _backend(self) -> ModuleType:
        return importlib.import_module(_BACKENDS[self.device.partition(":")[0]])

    def __getstate__(self) -> dict[str, Any]:
        """Omit the back end, since a module cannot be pickled. A copy imports it again."""
        return {name: value for name, value in vars(self).items() if name != "_backend"}

    # On any device.

    def run_kernel(self, function: Callable[..., None], *arguments: Any) -> None:
        """Run `function(i, env_state, params, scene, *arguments)` for every environment i."""
        launch = self._backend.get_env_launcher(function, self._threaded)
        launch(self.env_states, self.params, *self.scene, *arguments)

    def set_output_buffers(self, states: Array, report: Array) -> None:
        """Write `states` and `report` into the caller's memory, such as a tensor's."""
        self.states, self.report = states, report

    def set_stream_provider(self, get_stream_handle: Callable[[], int]) -> None:
        """Launch CUDA kernels on the stream of the library that shares their memory."""
        self._backend.set_stream_provider(get_stream_handle)

    def reset(self, seed: int | None = None) -> None:
        """Start the first episodes of `seed` (modulo 2**64) or, without one, the next episodes."""
        is_first = seed is not None or self._seed is None
        if is_first:
            self._set_seed(secrets.randbits(63) if seed is None else seed)
        self._begin_episodes(self._all_env_mask, is_first)

    def restart_episodes(self, env_mask: Array) -> None:
        """Start the next episode where the boolean `env_mask` (num_envs,) is true."""
        self._begin_episodes(env_mask, False)

    def _set_seed(self, seed: int) -> None:
        """With `random_rooms`, also replace the pool by the rooms of `seed`."""
        previous_seed, self._seed = self._seed, np.uint64(seed % 2**64)
        if self.scenario.random_rooms and self._seed != previous_seed:
            is_allocated, backend = self._rooms is not None, self._backend
            self._rooms = draw_rooms(self.scenario, int(self._seed))
            # On the CPU, the setters change `params` in place.
            template = self.params[:1] if self.device == "cpu" else self._template
            pool = build_random_pool(template, self._rooms)
            self.params, *arrays = (
                backend.refill_array(target, values) if is_allocated else backend.to_device(values)
                for target, values in zip((self.params, *self.scene), pool, strict=False)
            )
            self.scene = (*arrays, self.scene[-1])

    def _begin_episodes(self, env_mask: Array, is_first: bool) -> None:
        if self._rooms:
            self.run_kernel(select_scene, env_mask, is_first, len(self.params))
        self.run_kernel(begin_episode, env_mask, is_first, self._seed, self.states, self.report)

    def step(self, actions: Array) -> None:
        """Advance to each environment's next frame. `actions` is (num_envs, 4), float32."""
        launch = self._backend.get_step_launcher(self._threaded)
        launch(self.env_states, self.params, *self.scene, actions, self.states, self.report)

    def render_into(self, depth: Array, mask: Array, env_ids: Array | None = None) -> None:
        """Fill row i of both with the pixels of environment `env_ids[i]`, unless it is negative."""
        env_ids = self._all_env_ids if env_ids is None else env_ids
        launch = self._backend.get_render_launcher(self._threaded)
        launch(self.env_states, self.params, self.scene[0], env_ids, depth, mask)

    def write_teacher_actions(self, actions: Array) -> None:
        """Fill `actions` (num_envs, 4) with those of the scripted teacher."""
        self.run_kernel(write_teacher_action, actions)

    # On the CPU only.

    def render(
        self, env_ids: NDArray[np.intp] | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        """Return new depth and mask images of `env_ids`, or of all environments."""
        if env_ids is None and self.num_envs >= _MIN_POOLED_FRAMES:
            depth, mask = self._depth_pool(), self._mask_pool()
        else:
            frame_count = self.num_envs if env_ids is None else len(env_ids)
            depth = np.empty((frame_count, IMAGE_SIZE**2), np.float32)
            mask = np.empty(depth.shape, np.uint8)
        self.render_into(depth, mask, env_ids)
        return depth.reshape(-1, IMAGE_SIZE, IMAGE_SIZE), mask.reshape(-1, IMAGE_SIZE, IMAGE_SIZE)

    def reset_to_episode(self, seed: int, episode_index: int) -> None:
        """Start episode `episode_index` + i of `seed` in each environment i."""
        self._set_seed(seed)
        previous_indices = episode_index - self.num_envs + np.arange(self.num_envs)
        self.env_states["episode"] = previous_indices.astype(np.uint64)  # negative ones wrap
        self.reset()

    def get_room_scenario(self, env_id: int = 0) -> Scenario:
        """Return the scenario with this environment's present room as its one fixed room."""
        if not self._rooms:
            return self.scenario
        return get_room_scenario(self.scenario, self._rooms, self.env_states[env_id]["scene_index"])

    def get_episode_status(self, env_id: int = 0) -> EpisodeStatus:
        state = self.env_states[env_id]
        evader, outcome = Evader(state["path"]["kind"]), Outcome(state["outcome"])
        return EpisodeStatus(
            int(state["episode"]),
            int(state["step"]),
            evader,
            outcome,
            float(state["min_separation"]),
            int(state["intervention_count"]),
            float(get_follow_fraction(state["follow_steps"], self.scenario.episode.steps)),
            bool(state["braking_steps"]),
        )

    def get_drone_state(self, role: Role, env_ids: EnvIds = _ALL) -> DroneState:
        """Return a copy of the true state."""
        drones = self.env_states[role]
        return DroneState(*(drones[name][env_ids].copy() for name in DroneState._fields))

    def set_drone_state(
        self,
        role: Role,
        env_ids: EnvIds = _ALL,
        *,
        position: ArrayLike | None = None,
        quaternion: ArrayLike | None = None,
        velocity_w: ArrayLike | None = None,
        rates_b: ArrayLike | None = None,
    ) -> None:
        """Overwrite the given parts of the state. The jump to `position` collides with nothing."""
        drones = self.env_states[role]
        values = (position, position, quaternion, velocity_w, rates_b)
        for name, value in zip(("last_position", *DroneState._fields), values, strict=True):
            if value is not None:
                drones[name][env_ids] = value

    def reset_heading_targets(self) -> None:
        """Make each firmware hold the heading that its drone has."""
        for role in packing.get_commanded_roles(self.scenario):
            drones = self.env_states[role]
            yaws = [get_yaw(quaternion) for quaternion in drones["quaternion"]]
            drones["firmware"]["heading_target"] = np.degrees(yaws)

    def get_thrust_accelerations(self) -> NDArray[np.float64]:
        """Return what each pursuer's accelerometer reads along body z, in g."""
        drones = self.env_states["pursuer"]
        airframes, speeds = drones["airframe"], drones["rotor_speeds"]
        up_w = np.array(to_rotation_matrix(drones["quaternion"].T))[:, 2].T
        climb_b = (up_w * drones["velocity_w"]).sum(axis=1)
        drag = airframes["drag"][:, 2] * speeds.sum(axis=1) * climb_b
        thrust = airframes["thrust_coefficient"] * (airframes["rotor_strength"] * speeds**2).sum(1)
        return (thrust - drag) / (airframes["mass"] * GRAVITY)

    def set_airframe(self, airframe: Airframe, rotor_strength: ArrayLike = 1.0) -> None:
        """Replace the true airframe, around which later episodes are randomised; in a pair, both.

        `rotor_strength` is each rotor's true thrust over its nominal thrust. The action scale, the
        firmware and the guard's model do not change.
        """
        packed = packing.pack_airframe(airframe)
        packed["rotor_strength"] = rotor_strength
        self.params["randomisation"]["airframe"] = packed
        for role in packing.get_commanded_roles(self.scenario):
            self.env_states[role]["airframe"] = packed

    def set_randomisation(self, randomisation: Randomisation) -> None:
        """Draw later episodes from these ranges. The guard's model does not change."""
        airframe = self.params["randomisation"]["airframe"]
        self.params["randomisation"] = packing.pack_randomisation(randomisation, airframe)

    def set_guard_model(
        self,
        *,
        mass: float | None = None,
        lift_range: tuple[float, float] | None = None,
        min_battery_volts: float | None = None,
    ) -> None:
        """Change what the guard assumes. `lift_range` is as `Randomisation.lift_range`."""
        model = self.params["guard"]
        if mass is not None:
            model["airframe"]["mass"] = mass
        if lift_range is not None:
            model["lift_range"] = lift_range
        if min_battery_volts is not None:
            model["min_battery_volts"] = min_battery_volts

    # Parts of a step, for a flight of real or emulated drones. By default they use environment 0.

    def check_action(self, action: ArrayLike, is_first: bool) -> GuardViolation:
        """Queue `action`, and run the guard on it. Before the first action, the pursuer hovered."""
        return self.check_pair(action, 0.0, is_first).violation

    def check_pair(
        self,
        action: ArrayLike,
        evader_velocity_w: ArrayLike,
        is_first: ArrayLike,
        env_ids: EnvIds = 0,
    ) -> PairCommand:
        """Queue both commands and run the guard, in every control step, braking or not.

        The arguments broadcast over the environments.
        """
        actions = np.full((self.num_envs, ACTION_SIZE), action, np.float32)
        velocities_w = np.full((self.num_envs, 3), evader_velocity_w, np.float64)
        first_mask = np.full(self.num_envs, is_first, bool)
        self.run_kernel(flight.check_commands, actions, velocities_w, first_mask)
        states = self.env_states
        violation = states["violation"][env_ids].copy()
        return PairCommand(
            violation if violation.ndim else GuardViolation(violation),
            states["braking_steps"][env_ids] > 0,
            *(states[role]["hold"][env_ids].copy() for role in ("pursuer", "evader")),
        )

    def compute_evader_setpoint(self, env_ids: EnvIds = 0) -> NDArray[np.float64]:
        """Advance a pair's evader script by a control step, and return its velocity command."""
        velocities_w = np.empty((self.num_envs, 3))
        self.run_kernel(flight.write_evader_setpoint, velocities_w)
        return velocities_w[env_ids]

    def step_evader(self) -> None:
        """Advance a virtual evader alone by one control step."""
        self.run_kernel(flight.step_evader_only)

    def apply_rules(self, is_braking: bool = False) -> Outcome:
        """End a control step at the present poses, and return the episode's outcome.

        Routes decide no outcome, so this skips their search, whose time has no small bound.
        """
        steps = self.env_states["braking_steps"]
        steps[:] = steps.clip(min=1) if is_braking else 0
        obstacles, _, _, trajectory = self.scene
        launch = self._backend.get_env_launcher(flight.evaluate_rules, self._threaded)
        launch(self.env_states, self.params, obstacles, *_NO_ROUTES, trajectory)
        return Outcome(self.env_states[0]["outcome"])

    def advance_clock(self) -> Outcome:
        """End a control step in which the poses are unknown, so that only a timeout can occur."""
        self.env_states["step"] += 1
        is_over = self.env_states[0]["step"] >= self.scenario.episode.steps
        return Outcome.TIMEOUT if is_over else Outcome.RUNNING

    def replay_samples(
        self, samples: NDArray[np.void], delay_steps: float, horizon_steps: int
    ) -> NDArray[np.float64]:
        """Return a row for each of `samples`, as `log_replay.replay_samples` describes."""
        response = np.empty((len(samples), log_replay.COLUMN_COUNT))
        self.run_kernel(log_replay.replay_samples, samples, delay_steps, horizon_steps, response)
        return response
