"""The Gymnasium environments, single and vector."""

import functools
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.constants import (
    ACTION_SIZE,
    CONTROL_DT,
    CONTROL_HZ,
    IMAGE_SIZE,
    Outcome,
)
from pursuit_sim.simulator import REPORT_ROWS, Simulator
from pursuit_sim.utils.errors import InputError

if TYPE_CHECKING:
    from pursuit_sim.scene.drawing import Renderer

Observation = dict[str, Any]
Info = dict[str, Any]
Batch = Any  # an array of the environment's `array_module`, with a row for each environment


def create_spaces(scenario: Scenario) -> tuple[spaces.Space[Any], ...]:
    """Return the observation, action and state space of one environment."""
    image_shape = (IMAGE_SIZE, IMAGE_SIZE)
    observation = spaces.Dict(
        depth=spaces.Box(0.0, scenario.camera.far, image_shape, np.float32),
        mask=spaces.Box(0, 1, image_shape, np.uint8),
        previous_action=spaces.Box(-1.0, 1.0, (ACTION_SIZE,), np.float32),
    )
    action = spaces.Box(-1.0, 1.0, (ACTION_SIZE,), np.float32)
    return observation, action, spaces.Box(-np.inf, np.inf, (scenario.state_size,), np.float32)


def clip_actions(actions: Batch, shape: tuple[int, ...]) -> Batch:
    """Return a clipped copy. The kernels check no index, so no other shape may reach them."""
    if actions.shape != shape:
        raise InputError(f"actions must have shape {shape}, not {tuple(actions.shape)}")
    return actions.clip(-1.0, 1.0)


class _SimulatedEnv:
    """The seeding and rendering that both environments share."""

    scenario: Scenario
    simulator: Simulator
    render_mode: str | None
    _seeded_generator: np.random.Generator | None = None

    def _set_render_mode(self, render_mode: str | None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be None or 'rgb_array', not {render_mode!r}")
        self.render_mode = render_mode

    def _get_new_seed(self, generator: np.random.Generator, generator_seed: Any) -> int | None:
        """Return the simulator's seed if `np_random` was seeded or replaced since the last call."""
        if generator is self._seeded_generator:
            return None
        self._seeded_generator = generator
        # Gymnasium reports -1 as the seed of a generator that the user assigned.
        return int(generator.integers(2**63)) if generator_seed == -1 else generator_seed

    @functools.cached_property
    def _renderer(self) -> "Renderer":
        from pursuit_sim.scene.drawing import Renderer  # imports Pillow, which only rendering needs

        return Renderer(self.simulator)

    def _observe_all(self, previous_actions: Batch, start_mask: ArrayLike) -> Observation:
        """Render every environment. `start_mask` is true where the frame is an episode's first."""
        depth, mask = self.simulator.render()
        if self.render_mode:
            self._renderer.record_step(depth, mask, start_mask)
        return {"depth": depth, "mask": mask, "previous_action": previous_actions}

    def _render_frames(self) -> list[NDArray[np.uint8]] | None:
        if not self.render_mode:
            gymnasium.logger.warn("render() returns None unless render_mode='rgb_array'")
            return None
        if not (frames := self._renderer.render_frames()):
            raise gymnasium.error.ResetNeeded("call reset() before render()")
        return frames


class PursuitEnv(_SimulatedEnv, gymnasium.Env[Observation, NDArray[np.float32]]):
    """One environment. `info` holds `outcome` and `evader`; `state()` is the privileged state."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": CONTROL_HZ}  # noqa: RUF012

    def __init__(
        self,
        scenario: str | Path | Scenario = "open",
        overrides: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._set_render_mode(render_mode)
        self.scenario = load_scenario(scenario, overrides)
        self.simulator = Simulator(self.scenario, 1)
        self.observation_space, self.action_space, self.state_space = create_spaces(self.scenario)
        self._is_running = False

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self.simulator.reset(self._get_new_seed(self.np_random, self.np_random_seed))
        self._is_running = True
        return self._get_observation(np.zeros((1, ACTION_SIZE), np.float32), True), self._get_info()

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, Info]:
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("no episode is running: call reset() first")
        actions = clip_actions(np.asarray(action, np.float32), (ACTION_SIZE,)).reshape(1, -1)
        self.simulator.step(actions)
        env_state = self.simulator.env_states[0]
        self._is_running = not env_state["outcome"]
        terminated = bool(env_state["terminated"])
        truncated = not (self._is_running or terminated)
        observation = self._get_observation(actions, False)
        return observation, float(env_state["reward"]), terminated, truncated, self._get_info()

    def render(self) -> Any:
        """Return a picture of the room beside the latest depth and mask."""
        frames = self._render_frames()
        return frames[0] if frames else None

    def state(self) -> NDArray[np.float32]:
        return self.simulator.states[0].copy()

    def _get_observation(self, actions: NDArray[np.float32], is_start: bool) -> Observation:
        return {name: values[0] for name, values in self._observe_all(actions, is_start).items()}

    def _get_info(self) -> Info:
        env_state = self.simulator.env_states[0]
        return {"outcome": int(env_state["outcome"]), "evader": int(env_state["path"]["kind"])}


class PursuitVectorEnv(_SimulatedEnv, VectorEnv[Observation, Batch, Batch]):
    """Many environments. By default each starts its next episode in the step that ends the last.

    In such a step `info` holds `final_obs`, and `final_info` with `outcome`, `evader`, `seconds`,
    `min_separation_m`, `interventions`, `follow_fraction` and `state`. With
    `autoreset_mode="NextStep"`, that step returns the last observation and `final_info`. Other back
    ends override the methods of the last section.
    """

    metadata = {**PursuitEnv.metadata, "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    array_module: ModuleType = np

    def __init__(
        self,
        num_envs: int = 1,
        scenario: str | Path | Scenario = "open",
        overrides: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        guard_scenario: Scenario | None = None,
    ) -> None:
        self._set_render_mode(render_mode)
        if getattr(autoreset_mode, "value", autoreset_mode) not in ("SameStep", "NextStep"):
            raise InputError(
                f"autoreset_mode must be 'SameStep' or 'NextStep', not {autoreset_mode!r}"
            )
        if max_episode_steps is not None and max_episode_steps < 1:
            raise InputError(f"max_episode_steps must be 1 or more, not {max_episode_steps}")
        if num_envs < 1:
            raise InputError(f"the number of environments must be 1 or more, not {num_envs}")
        self.metadata = {**self.metadata, "autoreset_mode": AutoresetMode(autoreset_mode)}
        self.scenario = load_scenario(scenario, overrides)
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.simulator = self._create_simulator(guard_scenario)
        observation, action, self.single_state_space = create_spaces(self.scenario)
        self.single_observation_space, self.single_action_space = observation, action
        self.action_space = batch_space(action, num_envs)
        self.observation_space = batch_space(observation, num_envs)
        self._is_running = False
        self._previous_actions = self._to_batch(np.zeros((num_envs, ACTION_SIZE)), "float32")
        self._step_counts = np.zeros(num_envs, np.int64)  # only with `max_episode_steps`
        self._pending_mask = np.zeros(num_envs, bool)  # ended, and restarting in the next step

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """`options["reset_mask"]` selects the environments to reset; the default is all."""
        env_mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs)), bool)
        if env_mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask must have shape ({self.num_envs},), not {env_mask.shape}")
        start_mask = self._to_batch(env_mask, "bool")
        if env_mask.all():
            super().reset(seed=seed)
            self._reset_simulator(self._get_new_seed(self.np_random, self.np_random_seed))
        elif seed is None and self._is_running:
            self._restart_episodes(start_mask)
        else:
            raise InputError("the first reset, and a reset with a seed, take no partial reset_mask")
        self._is_running, self._pending_mask = True, self._pending_mask & ~env_mask
        self._step_counts[env_mask] = 0
        self._clear_previous_actions(start_mask)
        return self._observe_all(self._previous_actions, start_mask), {}

    def step(self, actions: ArrayLike) -> tuple[Observation, Batch, Batch, Batch, Info]:
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        shape = (self.num_envs, ACTION_SIZE)
        self._previous_actions = clip_actions(self._to_batch(actions, "float32"), shape)
        self._step_simulator(self._previous_actions)
        report = dict(zip(REPORT_ROWS, self._copy_report(), strict=True))
        rewards, outcomes = report["reward"], report["outcome"]
        terminated = report["terminated"] != 0
        truncated = (outcomes != 0) & ~terminated
        if self.max_episode_steps:
            self._step_counts += 1
            truncated |= self._step_counts >= self.max_episode_steps
            outcomes[truncated & (outcomes == Outcome.RUNNING)] = Outcome.TIMEOUT
        start_mask = end_mask = terminated | truncated
        if self.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP:
            start_mask, self._pending_mask = self._pending_mask, end_mask
            for signal in (rewards, terminated, truncated, end_mask):
                signal[start_mask] = 0
        info = self._build_final_info(report, end_mask) if self._may_select_any(end_mask) else {}
        if self._may_select_any(start_mask):
            self._restart_episodes(start_mask)
            self._clear_previous_actions(start_mask)
            if self.max_episode_steps:
                self._step_counts[start_mask] = 0
        observation = self._observe_all(self._previous_actions, start_mask)
        return observation, rewards, terminated, truncated, info

    def render(self) -> Any:
        """Return a list with one picture for each environment."""
        return self._render_frames()

    def get_route_lengths(self) -> Batch:
        """Return the distance in m to the evader, round any obstacle. It is privileged."""
        return self._copy_report()[REPORT_ROWS.index("route")]

    def get_braking_mask(self) -> Batch:
        """Return whether the guard, and not the action, commanded each pair in the last step."""
        return self._copy_report()[REPORT_ROWS.index("is_braking")] != 0

    def _clear_previous_actions(self, env_mask: Batch) -> None:
        actions = self.array_module.where(env_mask[:, None], 0.0, self._previous_actions)
        self._previous_actions = actions

    def _build_final_info(self, report: dict[str, Batch], end_mask: Batch) -> Info:
        """Return Gymnasium's `info` for a step. Each `_key` masks the rows of `key`."""
        final_info = {
            "outcome": self._to_batch(report["outcome"], "int64"),
            "evader": self._to_batch(report["evader"], "int64"),
            "seconds": report["step"] * CONTROL_DT,
            "min_separation_m": report["min_separation"],
            "interventions": self._to_batch(report["interventions"], "int64"),
            "follow_fraction": report["follow_fraction"],
            "state": self.state(),
        }
        return {
            "final_obs": self._observe_final(self._previous_actions, end_mask),
            "_final_obs": end_mask,
            "final_info": final_info | {f"_{name}": end_mask for name in final_info},
            "_final_info": end_mask,
        }

    # The back end. `_observe_all` belongs here too.

    def state(self) -> Batch:
        """Return a copy of the privileged state."""
        return self.simulator.states.copy()

    def _create_simulator(self, guard_scenario: Scenario | None) -> Simulator:
        return Simulator(self.scenario, self.num_envs, guard_scenario=guard_scenario)

    def _to_batch(self, values: Any, dtype_name: str) -> Batch:
        return np.ascontiguousarray(values, dtype_name)

    def _may_select_any(self, env_mask: Batch) -> bool:
        """A back end that must not wait for its device returns True without reading the mask."""
        return bool(np.count_nonzero(env_mask))

    def _reset_simulator(self, seed: int | None) -> None:
        self.simulator.reset(seed)

    def _restart_episodes(self, env_mask: Batch) -> None:
        self.simulator.restart_episodes(np.ascontiguousarray(env_mask))

    def _step_simulator(self, actions: Batch) -> None:
        self.simulator.step(actions)

    def _copy_report(self) -> Batch:
        return self.simulator.report.copy()

    def _render_images(self, env_ids: NDArray[np.intp]) -> tuple[Batch, Batch]:
        return self.simulator.render(env_ids)

    def _observe_final(self, actions: Batch, end_mask: Batch) -> Any:
        """Return an object array with the last observation of each ended episode, or None."""
        env_ids, observations = end_mask.nonzero()[0], np.empty(self.num_envs, object)
        rows = zip(env_ids.tolist(), *self._render_images(env_ids), actions[env_ids], strict=True)
        for env_id, depth, mask, action in rows:
            observations[env_id] = {"depth": depth, "mask": mask, "previous_action": action}
        return observations
