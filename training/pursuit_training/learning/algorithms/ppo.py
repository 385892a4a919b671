"""Recurrent PPO with an asymmetric critic, as a skrl agent.

skrl supplies the models' distributions, the scalers, the KL schedule, logging and the trainer.
Storage, advantages and the update replace PPO_RNN's; docs/method.md says why.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pursuit_training.learning.algorithms.base import (
    NO_EXPERIMENT,
    NO_SUPERVISION,
    AuxiliarySupervision,
    Learner,
    get_scaler_config,
)
from pursuit_training.learning.algorithms.cuda_graphs import CudaGraphFunction
from pursuit_training.learning.critics import CRITICS, Critic
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment
from pursuit_training.learning.networks.actor import Actor, GaussianActor, Tensors
from pursuit_training.learning.process_group import SINGLE_PROCESS, ProcessGroup
from pursuit_training.learning.rollout import Sequences, Window, estimate_advantages
from pursuit_training.learning.settings import PPOSettings
from pursuit_training.learning.skrl_api import PPO_CFG, PPO_RNN, KLAdaptiveLR

_VALUE_CHUNK = 4096  # samples per pass, which bounds the memory of a critic with an encoder
_DIVERGENCE_TAG = "Policy / KL divergence"


class Targets(NamedTuple):
    """Standardised targets, each (steps, environments)."""

    values: Tensor
    returns: Tensor
    advantages: Tensor


class RecurrentPPO(Learner, PPO_RNN):
    settings: PPOSettings

    def __init__(
        self,
        actor: Actor,
        critic: Critic,
        settings: PPOSettings,
        supervision: AuxiliarySupervision = NO_SUPERVISION,
        process_group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        device = actor.device
        scalers = get_scaler_config("state", critic.num_states, device) | get_scaler_config(
            "value", 1, device
        )
        cfg = PPO_CFG(**scalers, experiment=NO_EXPERIMENT)
        PPO_RNN.__init__(self, models={"policy": actor, "value": critic}, device=device, cfg=cfg)
        Learner.__init__(self, settings, supervision, process_group)
        self.optimizer = self.checkpoint_modules["optimizer"] = self._create_optimizer(
            actor, critic
        )
        if settings.schedule == "kl-adaptive":
            # Its only state is the optimiser's learning rate, which checkpoints hold.
            self.scheduler = KLAdaptiveLR(self.optimizer, kl_threshold=0.008, min_lr=1e-5)

    def attach_environment(self, env: BatchedEnvironment) -> None:
        super().attach_environment(env)
        # Collective operations and plug-ins cannot be captured in a CUDA graph.
        is_graph_safe = (
            self.process_group.world_size == 1
            and type(self.value.features) in CRITICS.values()
            and self.policy.encoder.is_graph_safe
        )
        device = self.device if is_graph_safe else torch.device("cpu")
        self._targets_graph = CudaGraphFunction(lambda: self.compute_targets()._asdict(), device)
        self._gradient_step_graph = CudaGraphFunction(self._run_gradient_step, device)

    def _get_storage_shape(self) -> tuple[int, int]:
        return self.settings.rollout_steps, self.value.memory_size

    def update(self, **_: int) -> None:
        settings, rollout = self.settings, self.rollout
        if settings.schedule == "decay":
            # At a constant rate gradient noise stalls a long run, so it decays as 1 / sqrt(steps).
            # A new critic restarts that schedule.
            total_steps = max(self.steps + (0 if self._fine_tuning else self.inherited_steps), 1)
            decay_factor = min(1.0, math.sqrt(settings.full_rate_steps / total_steps))
            learning_rate = self._limit_learning_rate(settings.learning_rate * decay_factor)
            self._set_learning_rate(self.optimizer, learning_rate)
        else:
            for group in self.optimizer.param_groups:
                group["lr"] = self._limit_learning_rate(group["lr"])
        targets = self._targets_graph().values()
        variant = bool(self.teacher_weight), self._is_actor_frozen
        for _epoch in range(settings.epochs):
            steps = []
            for window in rollout.sample_minibatches(settings.sequence_steps, settings.minibatches):
                self._check_stop_condition()
                steps.append(self._gradient_step_graph(window.rows, *targets, variant=variant))
            self._log_metrics(steps)
            if self.scheduler and not self._is_actor_frozen:
                divergence = torch.stack([metrics[_DIVERGENCE_TAG] for metrics in steps]).mean()
                self.scheduler.step(self.process_group.all_reduce_mean(divergence).item())
        self._track_metric("Learning / Learning rate", self.optimizer.param_groups[0]["lr"])
        if settings.final_noise and isinstance(self.policy, GaussianActor):
            # Deployment uses mean actions, which are worse after training only with high noise.
            excess = self.policy.log_std.detach().max() - math.log(settings.final_noise)
            decay_fraction = min(1.0, max(0.0, 2 * self.progress - 1))
            self.policy.log_noise_scale.copy_(-decay_fraction * excess.clamp(min=0))

    def _run_gradient_step(self, rows: Tensor, *targets: Tensor) -> Tensors:
        losses, divergence = self.compute_losses(Window(rows), Targets(*targets))
        entropy = self.policy.get_entropy().detach().mean()
        return self.apply_losses(losses) | {
            _DIVERGENCE_TAG: divergence,
            "Policy / Entropy": entropy,
        }

    @torch.no_grad()
    def compute_targets(self) -> Targets:
        """Compute the finished rollout's targets, and update the running scalers with it."""
        settings, rollout = self.settings, self.rollout
        self._update_scaler(self._state_preprocessor, rollout.states[:-1])
        values = torch.empty_like(rollout.log_probs)
        stride = max(1, _VALUE_CHUNK // rollout.environments)
        for start in range(0, len(values), stride):
            stop = min(start + stride, len(values))
            values[start:stop], memories = self._compute_values(rollout.slice_steps(start, stop))
            rollout.critic_memories[start + 1 : stop + 1] = memories
        values = self._value_preprocessor(values, inverse=True)

        rewards, timed_out = rollout.rewards.clone(), rollout.timed_out.flatten()
        # On a GPU, selecting the timeouts would synchronise, so all rows are evaluated.
        all_rows = torch.arange(len(timed_out), device=self.device)
        if settings.bootstrap_timeouts and len(
            rows := all_rows[timed_out] if all_rows.is_cpu else all_rows
        ):
            # Bootstrap each timeout: both memories read the final observation first.
            memory = rollout.actor_memories[1:].flatten(0, 1)[rows]
            final_values = self._compute_values(
                self._evaluate_final_frames(self.policy, rows, memory)[1]
            )[0][0]
            final_values = self._value_preprocessor(final_values, inverse=True).where(
                timed_out[rows], 0
            )
            rewards.view(-1)[rows] += settings.discount * final_values
        advantages = estimate_advantages(
            rewards, values, rollout.starts[1:], settings.discount, settings.gae_lambda
        )
        old_values, returns = values[:-1], values[:-1] + advantages
        self._update_scaler(
            self._value_preprocessor, torch.cat((old_values, returns)).unsqueeze(-1)
        )
        old_values, returns = map(self._value_preprocessor, (old_values, returns))
        mean, variance, _ = self.process_group.compute_moments(advantages.flatten())
        return Targets(old_values, returns, (advantages - mean) / (variance.sqrt() + 1e-8))

    def evaluate_actions(
        self, window: Window, sequences: Sequences
    ) -> tuple[Tensor, dict[str, Any]]:
        """Return the log probability ratio of the stored actions, and the actor's outputs."""
        inputs = {
            "observations": sequences.observations,
            "memory": sequences.actor_start,
            "starts": sequences.starts,
            "taken_actions": window(self.rollout.actions),
        }
        with self._create_autocast():
            _, outputs = self.policy.act(inputs)
        sequences.live_memories = outputs["memory"]
        return outputs["log_prob"].squeeze(-1) - window(self.rollout.log_probs), outputs

    def compute_losses(self, window: Window, targets: Targets) -> tuple[Tensors, Tensor]:
        """Return a minibatch's weighted losses, and its KL divergence from the rollout's policy."""
        settings, sequences = self.settings, self.rollout.get_sequences(window)
        old_values, returns, advantages = map(window, targets)
        with torch.set_grad_enabled(not self._is_actor_frozen):
            log_ratio, outputs = self.evaluate_actions(window, sequences)
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.ratio_clip, 1 + settings.ratio_clip)
        values, _ = self._compute_values(sequences)
        if limit := settings.value_clip:
            values = old_values + (values - old_values).clamp(-limit, limit)
        losses = {
            "Policy": -torch.minimum(ratio * advantages, clipped * advantages).mean(),
            "Entropy": -settings.entropy_weight * self.policy.get_entropy().mean(),
            "Value": settings.value_weight * nn.functional.mse_loss(values, returns),
            **self._compute_auxiliary_losses(
                outputs, sequences.states, window(self.rollout.teacher_actions)
            ),
        }
        return losses, (ratio.detach() - 1 - log_ratio.detach()).mean()

    def apply_losses(self, losses: Tensors) -> Tensors:
        """Take one gradient step for the actor and the critic, and return its metrics."""
        return self._apply_gradients(
            self.optimizer, {"actor": self.policy, "critic": self.value}, losses
        )

    def _compute_values(self, sequences: Sequences) -> tuple[Tensor, Tensor]:
        states = self._state_preprocessor(sequences.states)
        with self._create_autocast():
            values, outputs = self.value.act({"states": states, "sequences": sequences})
        return values, outputs["memory"]
