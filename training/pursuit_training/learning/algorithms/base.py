"""The base class of the learners: rollout collection, gradient steps and checkpoint state."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pursuit_training.learning.algorithms.cuda_graphs import (
    CudaGraphFunction,
    bind_graph_scalar,
    bind_learning_rate,
)
from pursuit_training.learning.algorithms.muon import MuonAdam
from pursuit_training.learning.algorithms.trainer import HeadlessTrainer
from pursuit_training.learning.archive import load_state
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment, get_final_step
from pursuit_training.learning.networks.actor import Actor, Tensors
from pursuit_training.learning.process_group import SINGLE_PROCESS, ProcessGroup
from pursuit_training.learning.rollout import Rollout, Sequences
from pursuit_training.learning.settings import FineTuningSettings, LearnerSettings
from pursuit_training.learning.skrl_api import RunningStandardScaler

NO_EXPERIMENT = {"write_interval": 0, "checkpoint_interval": 0}  # the run writes both itself
_GRADIENT_TAG_PREFIX = "Gradient / "  # followed by a network's name: the norm before clipping
_MAX_WARM_UP_PROGRESS = 0.25  # fraction of the budget for which an inherited actor can be frozen


class NonFiniteError(ArithmeticError):
    """A loss or a gradient is NaN or infinite."""


class _StopTrainingError(Exception):
    """Exits the trainer's loop, whose only stop condition is a step count."""


@dataclass(frozen=True)
class AuxiliarySupervision:
    """Training targets for the actor that an environment derives from privileged data."""

    # From states, the targets of the actor's auxiliary head.
    compute_auxiliary_targets: Callable[[Tensor], Tensor] | None = None
    # The actions to imitate in the environment's current state.
    compute_teacher_actions: Callable[[BatchedEnvironment], Tensor] | None = None


NO_SUPERVISION = AuxiliarySupervision()


def select_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Resolve `precision`. bfloat16 is three times faster with hardware support, else slower."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


def get_scaler_config(name: str, size: int, device: torch.device) -> dict[str, Any]:
    """Return the entries of a skrl configuration for one running scaler."""
    arguments = {"size": size, "device": device}
    return {f"{name}_preprocessor": RunningStandardScaler, f"{name}_preprocessor_kwargs": arguments}


def has_trained(state: dict[str, Any]) -> bool:
    """Return whether the actor of a `Learner.state_dict` has completed an update."""
    optimizer_state = state.get("policy_optimizer") or state["optimizer"]
    return bool(state["steps"] and optimizer_state["state"])


def count_total_steps(state: dict[str, Any]) -> int:
    """Return the steps of a `Learner.state_dict`, including those of its parents."""
    return state["steps"] + state.get("inherited_steps", 0)


def create_trainer(env: BatchedEnvironment, agent: Any, timesteps: int) -> HeadlessTrainer:
    """Return a trainer that neither renders, prints nor closes `env`."""
    options = {"headless": True, "close_environment_at_exit": False}
    return HeadlessTrainer(env=env, agents=agent, cfg={"timesteps": timesteps, **options})


class Learner:
    """A mixin that precedes a skrl agent in the bases of a class."""

    policy: Actor
    device: torch.device
    checkpoint_modules: dict[str, Any]
    track_data: Callable[[str, float], None]
    tracking_data: dict[str, list[float]]
    writer: Any
    _state_preprocessor: Any

    def __init__(
        self,
        settings: LearnerSettings,
        supervision: AuxiliarySupervision,
        process_group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.settings: Any = settings
        self.supervision, self.process_group = supervision, process_group
        self.steps = 0  # environment steps of all workers, in all finished rollouts
        self.inherited_steps = 0  # of the run that supplied the initial weights
        self._fine_tuning: FineTuningSettings | None = None  # set if only the actor is inherited
        self._is_actor_frozen = False  # constant within an update
        self.progress = 0.0  # fraction of the budget spent; the caller of `learn` updates it
        self._dtype = select_dtype(settings.precision, self.device)
        self._should_continue: Callable[[], bool] = lambda: True
        self._cursor = 0
        self._input_cache: tuple[Tensors, Tensors] = ({}, {})  # raw and prepared

    def learn(self, env: BatchedEnvironment, should_continue: Callable[[], bool]) -> None:
        """Train until the leader's `should_continue()` is false. Each gradient step calls it."""
        self.attach_environment(env)
        self._should_continue = should_continue
        try:
            if env.is_graph_safe and self.rollout.steps == self.settings.rollout_steps:
                self._learn_with_graphs()
            else:
                create_trainer(env, self, timesteps=2**62).train()
        except _StopTrainingError:
            return

    def _learn_with_graphs(self) -> None:
        collect_rollout = CudaGraphFunction(self._collect_rollout, self.device)
        while True:
            collect_rollout(variant=bool(self.teacher_weight))
            self._cursor = self.rollout.steps
            self.post_interaction()

    @torch.no_grad()
    def _collect_rollout(self) -> Tensors:
        """Collect one rollout as the trainer does, without the update."""
        env, self._input_cache = self._env, ({}, {})
        observations, states = env.reset()[0], env.state()
        for _ in range(self.rollout.steps):
            actions = self.act(observations, states)[0]
            observations, rewards, terminated, truncated, infos = env.step(actions)
            states = env.state()
            self.record_transition(
                rewards=rewards,
                next_observations=observations,
                next_states=states,
                terminated=terminated,
                truncated=truncated,
                infos=infos,
            )
        return {}

    def attach_environment(self, env: BatchedEnvironment) -> None:
        """Allocate the storage for this environment's observations."""
        steps, critic_memory = self._get_storage_shape()
        self.rollout = Rollout(
            steps,
            self.policy.encoder.prepare_inputs(env.reset()[0]),
            env.state(),
            self.policy.action_size,
            (self.policy.gru.size, critic_memory),
        )
        self._env, self._cursor = env, 0

    def _get_storage_shape(self) -> tuple[int, int]:
        """Return the number of steps to store, and the size of the critic's memory."""
        raise NotImplementedError

    def update(self, **_: int) -> None:
        """Update the networks from the collected steps."""
        raise NotImplementedError

    # Collection. It runs inside a CUDA graph, so it must not copy a tensor's value to the host.

    def act(self, observations: Tensors, states: Tensor, **_: int) -> tuple[Tensor, dict[str, Any]]:
        rollout, step = self.rollout, self._cursor
        # The last observation of a rollout is also the first of the next, with updated weights.
        if observations is not self._input_cache[0]:
            self._input_cache = observations, self.policy.encoder.prepare_inputs(observations)
        prepared = self._input_cache[1]
        memory = rollout.actor_memories[step].masked_fill(rollout.starts[step].unsqueeze(1), 0)
        with self._create_autocast():
            actions, outputs = self.policy.act({"observations": prepared, "memory": memory})
        for name, values in prepared.items():
            rollout.observations[name][step] = values
        rollout.states[step] = states
        rollout.actor_memories[step + 1] = outputs["memory"]
        rollout.actions[step] = actions
        rollout.log_probs[step] = outputs["log_prob"].squeeze(-1)
        if self.supervision.compute_teacher_actions and self.teacher_weight:
            rollout.teacher_actions[step] = self.supervision.compute_teacher_actions(self._env)
        return actions, outputs

    def record_transition(
        self,
        *,
        rewards: Tensor,
        next_observations: Tensors,
        next_states: Tensor,
        terminated: Tensor,
        truncated: Tensor,
        infos: dict[str, Any],
        **_: Any,
    ) -> None:
        rollout, step = self.rollout, self._cursor
        rollout.rewards[step] = rewards * self.settings.reward_scale
        rollout.starts[step + 1] = terminated | truncated
        if self.settings.bootstrap_timeouts:
            rollout.timed_out[step] = timed_out = truncated & ~terminated
            if final := get_final_step(infos, timed_out):
                env_ids, observations, states = final
                rollout.final_states[step, env_ids] = states
                for name, values in self.policy.encoder.prepare_inputs(observations).items():
                    rollout.final_observations[name][step, env_ids] = values
        self._cursor += 1
        if self._cursor % self.settings.rollout_steps == 0:
            # The value that follows the rollout needs the memory after the next observation.
            self.act(next_observations, next_states)

    def post_interaction(self, **_: int) -> None:
        if self._cursor % self.settings.rollout_steps == 0:
            self._is_actor_frozen = (
                self._fine_tuning is not None
                and self.steps < self._fine_tuning.warm_up_steps
                and self.progress < _MAX_WARM_UP_PROGRESS
            )
            self.update()
            self.steps += (
                self.settings.rollout_steps
                * self.rollout.environments
                * self.process_group.world_size
            )
            if self._cursor == self.rollout.steps:
                self.rollout.roll_over()
                self._cursor = 0
            self._check_stop_condition()
        elif self.process_group.world_size == 1 and self.device.type == "cpu":
            # With a slow simulator, the end of the rollout would be too late to stop.
            self._check_stop_condition()

    # Learning

    @property
    def teacher_weight(self) -> float:
        """The imitation loss's weight. It decays to 0, so the reward alone decides the result."""
        if self._fine_tuning:
            return self._fine_tuning.teacher_weight * max(0.0, 1 - self.progress)
        remaining_fraction = 1 - (self.inherited_steps + self.steps) / self.settings.teacher_steps
        return self.settings.teacher_weight * max(0.0, remaining_fraction)

    def _compute_auxiliary_losses(
        self, outputs: dict[str, Any], states: Tensor, teacher_actions: Tensor
    ) -> Tensors:
        losses = {}
        if self.supervision.compute_auxiliary_targets and self.policy.auxiliary_head:
            with self._create_autocast():
                predicted = self.policy.auxiliary_head(outputs["memory"])
            error = nn.functional.mse_loss(
                predicted, self.supervision.compute_auxiliary_targets(states)
            )
            losses["Auxiliary"] = self.settings.auxiliary_weight * error
        if self.supervision.compute_teacher_actions and self.teacher_weight:
            weight = bind_graph_scalar(lambda: self.teacher_weight)
            actions, delta = outputs["mean_actions"], self.settings.teacher_huber_delta
            losses["Teacher"] = weight * (
                2 * nn.functional.huber_loss(actions, teacher_actions, delta=delta)
                if delta
                else nn.functional.mse_loss(actions, teacher_actions)
            )
        return losses

    def _evaluate_final_frames(
        self, actor: Actor, rows: Tensor, memory: Tensor
    ) -> tuple[Tensor, Sequences]:
        """Return the actor's output on the final frames of timeouts, and the critic's input."""
        final = self.rollout.get_final_sequences(rows, memory)
        inputs = {"observations": final.observations, "memory": memory, "starts": final.starts}
        with self._create_autocast():
            actions, outputs = actor.compute(inputs)
        final.actor_memories = final.live_memories = outputs["memory"]
        return actions, final

    def _create_optimizer(self, *models: nn.Module) -> torch.optim.Optimizer:
        parameters = [p for model in models for p in model.parameters() if p.requires_grad]
        if self.settings.optimizer == "muon":
            return MuonAdam(parameters, self.settings.learning_rate, self._dtype)
        return torch.optim.Adam(parameters, self.settings.learning_rate, fused=True)

    def _limit_learning_rate(self, learning_rate: float) -> float:
        """Return `learning_rate`, lowered to the limit for an inherited actor that is learning."""
        if self._fine_tuning is None or self._is_actor_frozen:
            return learning_rate
        return min(learning_rate, self._fine_tuning.max_learning_rate)

    def _set_learning_rate(self, optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
        """Set `learning_rate`, scaled down to 2% over the second half of the budget."""
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * min(1.0, max(0.02, 2 - 2 * self.progress))

    def _apply_gradients(
        self, optimizer: torch.optim.Optimizer, models: dict[str, nn.Module], losses: Tensors
    ) -> Tensors:
        """Take one optimiser step on the workers' mean gradient, and return its metrics."""
        groups = [[p for p in model.parameters() if p.requires_grad] for model in models.values()]
        parameters = [parameter for group in groups for parameter in group]
        total = torch.stack(list(losses.values())).sum()
        gradients = torch.autograd.grad(total, parameters, materialize_grads=True)
        flat_gradient = self.process_group.all_reduce_mean(
            torch.cat([gradient.flatten() for gradient in gradients])
        )
        metrics = {f"Loss / {name} loss": loss.detach() for name, loss in losses.items()}
        # Clipped separately: with a joint norm the value loss would rescale the actor's step.
        parts = flat_gradient.split([sum(p.numel() for p in group) for group in groups])
        for name, part in zip(models, parts, strict=True):
            norm = metrics[_GRADIENT_TAG_PREFIX + name] = (part @ part).sqrt()
            part *= (self.settings.gradient_clip / norm).clamp(max=1)
        flat_gradient.nan_to_num_(0.0)  # keeps the weights finite until `_log_metrics` raises
        for p, gradient in zip(
            parameters, flat_gradient.split([p.numel() for p in parameters]), strict=True
        ):
            p.grad = gradient.view_as(p)
        with bind_learning_rate(optimizer):
            optimizer.step()
        return metrics

    def _log_metrics(self, steps: list[Tensors]) -> None:
        """Log the metrics of several gradient steps, with one GPU synchronisation."""
        tags = [tag for metrics in steps for tag in metrics]
        values = torch.stack([value for metrics in steps for value in metrics.values()]).tolist()
        for tag, value in zip(tags, values, strict=True):
            if tag.startswith(_GRADIENT_TAG_PREFIX) and not math.isfinite(value):
                raise NonFiniteError(
                    f"the {tag.removeprefix(_GRADIENT_TAG_PREFIX)}'s gradient is not finite"
                )
        for tag, value in zip(tags, values, strict=True):
            self._track_metric(tag, value)

    def _track_metric(self, tag: str, value: float) -> None:
        if self.process_group.rank == 0:
            self.track_data(tag, value)

    def _update_scaler(self, running_scaler: Any, samples: Tensor) -> None:
        """Update one of skrl's running scalers with the samples of all workers."""
        buffers = dict(running_scaler.named_buffers())
        running_scaler._parallel_variance(
            *self.process_group.compute_moments(samples.flatten(0, -2))
        )
        for name, buffer in buffers.items():  # skrl replaced them, and a graph reads the originals
            setattr(running_scaler, name, buffer.copy_(getattr(running_scaler, name)))

    def _create_autocast(self) -> torch.autocast:
        is_bfloat16 = self._dtype == torch.bfloat16
        return torch.autocast(self.device.type, torch.bfloat16, enabled=is_bfloat16)

    def _check_stop_condition(self) -> None:
        """Broadcast the leader's progress and decision, and exit the loop if it is to stop."""
        should_continue = self._should_continue()
        if self.process_group.world_size > 1:
            decision = (
                [should_continue, self.progress] if self.process_group.rank == 0 else [0.0, 0.0]
            )
            mean = self.process_group.all_reduce_mean(
                torch.tensor(decision, dtype=torch.float64, device=self.device)
            )
            should_continue, self.progress = (mean * self.process_group.world_size).tolist()
        if not should_continue:
            raise _StopTrainingError

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        """Return only tensors and numbers, so that loading them never unpickles code."""
        modules = {name: module.state_dict() for name, module in self.checkpoint_modules.items()}
        counts = {"steps": self.steps, "inherited_steps": self.inherited_steps}
        state = {**modules, **counts, "random": torch.get_rng_state()}
        if self._fine_tuning:
            state["fine_tuning"] = self._fine_tuning.model_dump()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, module in self.checkpoint_modules.items():
            module.load_state_dict(state[name])
        self.steps, self.inherited_steps = state["steps"], state.get("inherited_steps", 0)
        if "fine_tuning" in state:
            self._fine_tuning = FineTuningSettings(**state["fine_tuning"])
        torch.set_rng_state(state["random"])

    def inherit_weights(self, state: dict[str, Any]) -> None:
        """Load another run's networks and scalers. Schedules continue from its step count."""
        for name, module in self.checkpoint_modules.items():
            if isinstance(module, nn.Module):
                module.load_state_dict(state[name])
        self.inherited_steps = count_total_steps(state)

    def inherit_actor(self, weights: Tensors, steps: int, fine_tuning: FineTuningSettings) -> None:
        """Load a Gaussian actor that trained for `steps`, apart from its auxiliary head.

        Advantages from an untrained critic would destroy it, so it is frozen during a warm-up.
        """
        excess_noise = weights["log_std"].max() - math.log(fine_tuning.max_noise)
        weights = weights | {"log_std": weights["log_std"] - excess_noise.clamp(min=0)}
        for actor in self.get_actors():
            actor.load_state_dict(
                {
                    name: values if name.startswith("auxiliary_head.") else weights[name]
                    for name, values in actor.state_dict().items()
                }
            )
        self.inherited_steps = max(steps, self.settings.teacher_steps)  # ends that schedule
        self._fine_tuning = fine_tuning

    def get_actors(self) -> list[Actor]:
        """Return the actor and, if the learner has one, its target network."""
        return [module for module in self.checkpoint_modules.values() if isinstance(module, Actor)]

    def require_finite(self) -> None:
        """Raise NonFiniteError if a network or a scaler holds NaN or infinity."""
        for name, module in self.checkpoint_modules.items():
            tensors = module.state_dict().values() if isinstance(module, nn.Module) else ()
            if not all(tensor.isfinite().all() for tensor in tensors):
                raise NonFiniteError(f"the {name} holds a non-finite value")

    def load(self, path: str) -> None:
        """Read a file of skrl's `save`. Unlike skrl's `load`, this does not unpickle code."""
        self.load_state_dict({**self.state_dict(), **load_state(path)})
