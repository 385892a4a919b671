"""The agent for any Gymnasium environment with a privileged state. See docs/any-pomdp.md."""

import copy
import functools
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import torch

from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.seeds import get_evaluation_seed, get_training_seed
from pursuit_training.artifacts import checkpoints
from pursuit_training.learning.algorithms.factory import build_learner
from pursuit_training.learning.envs.gymnasium_adapter import AdaptedVectorEnv
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment, to_tensors
from pursuit_training.learning.networks.actor import CategoricalActor, GaussianActor
from pursuit_training.learning.networks.generic_encoder import GenericEncoder
from pursuit_training.recipe import RECIPES, Recipe
from pursuit_training.recipe_keys import (
    UnusedKey,
    find_ignored_keys,
    list_unused_keys,
    require_no_ignored_keys,
)
from pursuit_training.task.episode_statistics import RETURN, EpisodeStatistics


class Agent:
    """A recurrent agent. `env` is a Gymnasium id, or a function that creates one environment."""

    def __init__(
        self,
        env: str | Callable[[], gymnasium.Env[Any, Any]],
        critic: str | None = None,
        recipe: str | Path | Recipe = "pomdp",
        overrides: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        all_overrides = {**(overrides or {}), **({"critic": critic} if critic else {})}
        self.recipe, self._seed = RECIPES.load(recipe, all_overrides), seed
        self._create_env = functools.partial(_make_env, env) if isinstance(env, str) else env
        with closing(AdaptedVectorEnv(self._create_env, 1)) as sample:
            shapes = {name: part.shape[1:] for name, part in sample.reset(seed=0)[0].items()}
            self._codec, state_size = sample.envs[0].codec, sample.state().shape[1]
        torch.manual_seed(get_training_seed(seed))
        network, action_space = self.recipe.network, self._codec.action_space
        actor_class = (
            GaussianActor if isinstance(action_space, gymnasium.spaces.Box) else CategoricalActor
        )
        unused_keys = list(list_unused_keys(self.recipe, None))
        if actor_class is CategoricalActor:
            reason = "the actions are discrete"
            unused_keys.append(UnusedKey("network.initial_log_std", reason, allowed_in_file=True))
            if self.recipe.ppo.final_noise:
                unused_keys.append(UnusedKey("ppo.final_noise", reason, allowed_in_file=True))
        require_no_ignored_keys(find_ignored_keys(unused_keys, recipe, all_overrides))
        create_encoder = functools.partial(GenericEncoder, shapes)
        self.actor = actor_class(action_space, create_encoder(), network)
        self.learner = build_learner(
            self.actor, create_encoder, state_size, self.recipe.critic, network, self.recipe.learner
        )
        self.forget()

    def learn(self, steps: int | None = None) -> list[dict[str, float]]:
        """Train for `steps` more steps. Return `steps`, `seconds` and `return` for each update."""
        learner, initial_steps, start_time = self.learner, self.learner.steps, time.monotonic()
        budget, recorded_steps = self.recipe.steps if steps is None else steps, initial_steps
        curve: list[dict[str, float]] = []
        learner.settings.require_update_within(budget)

        def should_continue() -> bool:
            nonlocal recorded_steps
            if learner.steps > recorded_steps:
                recorded_steps, learner.progress = (
                    learner.steps,
                    (learner.steps - initial_steps) / budget,
                )
                learner.tracking_data.clear()  # there is no TensorBoard writer to consume it
                if metrics := env.get_metrics():
                    seconds = time.monotonic() - start_time
                    curve.append(
                        {"steps": recorded_steps, "seconds": seconds, "return": metrics[RETURN]}
                    )
            return learner.progress < 1

        learner.progress, num_envs = 0.0, learner.settings.environments
        vector_env = AdaptedVectorEnv(self._create_env, num_envs)
        with closing(EpisodeStatistics(vector_env, learner.settings.rollout_steps)) as env:
            # Environment i uses this seed plus i, so the shift keeps runs from overlapping.
            seed = get_training_seed(self._seed, initial_steps // learner.settings.batch_steps)
            learner.learn(BatchedEnvironment(env, seed << 32), should_continue)
        return curve

    def forget(self) -> None:
        """Start an episode: clear the memory and the previous action."""
        self._memory, self._previous_action = (
            torch.zeros(1, self.actor.gru.size),
            self._codec.no_action,
        )

    @torch.no_grad()
    def act(self, observation: Any) -> Any:
        """Return the most likely action in the environment's space, and advance the memory."""
        encoded = to_tensors(self._codec.encode_observation(observation, self._previous_action))
        inputs = {"observations": {name: part[None] for name, part in encoded.items()}}
        output, outputs = self.actor.compute({**inputs, "memory": self._memory})
        greedy_action = output[0] if isinstance(self.actor, GaussianActor) else output.argmax()
        action, self._previous_action = self._codec.decode_action(greedy_action.numpy())
        self._memory = outputs["memory"]
        return action

    def evaluate(self, episodes: int = 100, seed: int = 0) -> float:
        """Return the mean return of `act`, on episodes whose seeds training does not use."""
        if episodes < 1:
            raise InputError(f"episodes must be 1 or more, not {episodes}")
        total_reward = 0.0
        with self._create_env() as env:
            for episode in range(episodes):
                observation, _ = env.reset(
                    seed=None if episode else get_evaluation_seed(seed) << 32
                )
                self.forget()
                ended = False
                while not ended:
                    observation, reward, terminated, truncated, _ = env.step(self.act(observation))
                    total_reward, ended = total_reward + float(reward), terminated or truncated
        self.forget()
        return total_reward / episodes

    def save(self, path: str | Path) -> None:
        """Write the weights, scalers and optimiser state, replacing any file at `path`."""
        checkpoints.write_checkpoint(Path(path), self.learner.state_dict(), seconds=0.0)

    def load(self, path: str | Path) -> None:
        """Read a file saved with the same environment, critic and network.

        If the file is damaged or does not fit, the agent is unchanged.
        """
        previous_state = copy.deepcopy(self.learner.state_dict())
        try:
            checkpoints.read_checkpoint(Path(path), self.learner.load_state_dict, "this agent")
        except InputError:
            self.learner.load_state_dict(previous_state)
            raise


def _make_env(name: str) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(name, disable_env_checker=True)
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise InputError(f"no environment {name}: {error}") from None
