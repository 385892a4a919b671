"""The baseline of `pursuit bench train`: unmodified skrl PPO_RNN with the paper's settings.

It uses the published actor in plain PyTorch, the cheapest critic (state only) and the built-in
simulator, so that the speed ratio measures only the learner, and any bias favours skrl.
"""

import time
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE, IMAGE_SIZE, STATE_SIZE
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.utils.memory import require_memory
from pursuit_training.learning.algorithms.base import (
    NO_EXPERIMENT,
    create_trainer,
    get_scaler_config,
)
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment
from pursuit_training.learning.networks.actor import Head, Tensors
from pursuit_training.learning.skrl_api import (
    PPO_CFG,
    PPO_RNN,
    DeterministicMixin,
    GaussianMixin,
    KLAdaptiveLR,
    Model,
    RandomMemory,
)
from pursuit_training.recipe import Recipe, load_recipe
from pursuit_training.task.paper_encoder import PaperEncoder, build_published_layers

_PIXEL_COUNT = IMAGE_SIZE**2
_BYTES_PER_STEP = 170_000  # float32 frames, skrl's copy of them, and a minibatch's activations
_SPACES: dict[str, Any] = {
    "observation_space": Box(-1, 1, (2 * _PIXEL_COUNT + ACTION_SIZE,)),
    "state_space": Box(-1, 1, (STATE_SIZE,)),
    "action_space": Box(-1, 1, (ACTION_SIZE,)),
    "device": "cpu",
}


class _FlatEnvironment(BatchedEnvironment):
    """Flattens each observation to one float32 row, the format that skrl stores."""

    def reset(self) -> Any:
        return self._flatten_observation(super().reset()[0]), {}

    def step(self, actions: Tensor) -> Any:
        observation, rewards, terminated, truncated, _ = super().step(actions)
        columns = (rewards.float()[:, None], terminated[:, None], truncated[:, None])
        return self._flatten_observation(observation), *columns, {}

    @staticmethod
    def _flatten_observation(observation: Tensors) -> Tensor:
        image = torch.stack(
            (observation["mask"].float(), (observation["depth"] / 10).clamp(max=1)), -1
        )
        return torch.cat((image.flatten(1), observation["previous_action"]), dim=1)


class _Actor(GaussianMixin, Model):
    def __init__(self, recipe: Recipe, use_optimised_encoder: bool) -> None:
        Model.__init__(self, **_SPACES)
        GaussianMixin.__init__(self)
        self.ppo, memory_size = recipe.ppo, recipe.network.memory
        self.vision = PaperEncoder() if use_optimised_encoder else build_published_layers(nn.Linear)
        self.norm = nn.LayerNorm(PaperEncoder.size)
        self.gru = nn.GRUCell(PaperEncoder.size, memory_size)
        self.head = nn.Linear(memory_size, ACTION_SIZE)
        self.log_std = nn.Parameter(torch.zeros(ACTION_SIZE))

    def get_specification(self) -> dict[str, Any]:
        sizes = [(1, self.ppo.environments, self.gru.hidden_size)]
        return {"rnn": {"sequence_length": self.ppo.sequence_steps, "sizes": sizes}}

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[Tensor, dict[str, Any]]:
        image, action = inputs["observations"].split([2 * _PIXEL_COUNT, ACTION_SIZE], dim=1)
        image = image.view(-1, IMAGE_SIZE, IMAGE_SIZE, 2).permute(0, 3, 1, 2)
        vision = self.vision
        image_features = (
            vision.encode_image(*image.unbind(1))
            if isinstance(vision, PaperEncoder)
            else vision(image)
        )
        sequence_length = self.ppo.sequence_steps if self.training else 1
        features = self.norm(torch.cat((image_features, action), dim=1)).unflatten(
            0, (-1, sequence_length)
        )
        memory, memories = inputs["rnn"][0][0, ::sequence_length], []
        for step in range(sequence_length):
            memory = self.gru(features[:, step], memory)
            memories.append(memory)
            if self.training:
                memory = (
                    memory * ~(inputs["terminated"] | inputs["truncated"])[step::sequence_length]
                )
        mean = self.head(torch.stack(memories, dim=1).flatten(0, 1))
        return mean, {"log_std": self.log_std, "rnn": [memory[None]]}


class _Critic(DeterministicMixin, Model):
    def __init__(self, recipe: Recipe) -> None:
        Model.__init__(self, **_SPACES)
        DeterministicMixin.__init__(self)
        self.head = Head(STATE_SIZE, recipe.network.critic_head, 1)

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[Tensor, dict[str, Any]]:
        return self.head(inputs["states"]), {}


def measure_baseline_speed(
    scenario: Scenario, overrides: dict[str, Any] | None = None, use_optimised_encoder: bool = False
) -> float:
    """Return the environment steps per second over one rollout and its update."""
    scenario = scenario.model_copy(update={"room_features": False})  # the paper's state
    recipe = load_recipe("paper", scenario, overrides)
    ppo = recipe.ppo
    require_memory(ppo.batch_steps * _BYTES_PER_STEP, "the skrl baseline", "use --no-baseline")
    cfg = PPO_CFG(
        rollouts=ppo.rollout_steps,
        learning_epochs=ppo.epochs,
        mini_batches=ppo.minibatches,
        discount_factor=ppo.discount,
        gae_lambda=ppo.gae_lambda,
        learning_rate=ppo.learning_rate,
        learning_rate_scheduler=KLAdaptiveLR,
        **get_scaler_config("state", STATE_SIZE, torch.device("cpu")),
        **get_scaler_config("value", 1, torch.device("cpu")),
        grad_norm_clip=ppo.gradient_clip,
        ratio_clip=ppo.ratio_clip,
        value_clip=ppo.value_clip,
        entropy_loss_scale=ppo.entropy_weight,
        value_loss_scale=ppo.value_weight,
        rewards_shaper=lambda rewards, *_: rewards * ppo.reward_scale,
        mixed_precision=ppo.precision == "bfloat16",
        experiment=NO_EXPERIMENT,
    )
    agent = PPO_RNN(
        models={"policy": _Actor(recipe, use_optimised_encoder), "value": _Critic(recipe)},
        memory=RandomMemory(memory_size=ppo.rollout_steps, num_envs=ppo.environments, device="cpu"),
        cfg=cfg,
        **_SPACES,
    )
    env = _FlatEnvironment(PursuitVectorEnv(ppo.environments, scenario), seed=0)
    env.reset()
    env.step(torch.zeros(ppo.environments, ACTION_SIZE))
    trainer = create_trainer(env, agent, ppo.rollout_steps)
    start_time = time.perf_counter()
    trainer.train()
    return ppo.batch_steps / (time.perf_counter() - start_time)
