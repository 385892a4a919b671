"""Recurrent TD3 with twin critics Q(s, z, a), as a skrl agent. Actions are in [-1, 1].

skrl supplies the Polyak averaging, the scaler, logging and the trainer.
"""

import copy

import torch
from torch import Tensor, nn

from pursuit_training.learning.algorithms.base import (
    NO_EXPERIMENT,
    NO_SUPERVISION,
    AuxiliarySupervision,
    Learner,
    get_scaler_config,
)
from pursuit_training.learning.critics import Critic
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment
from pursuit_training.learning.networks.actor import Actor, GaussianActor
from pursuit_training.learning.process_group import SINGLE_PROCESS, ProcessGroup
from pursuit_training.learning.rollout import Sequences, Window
from pursuit_training.learning.settings import OffPolicySettings
from pursuit_training.learning.skrl_api import TD3_CFG, TD3_RNN, GaussianNoise


def compute_bellman_targets(
    rewards: Tensor, ended: Tensor, discount: float, next_values: tuple[Tensor, Tensor]
) -> Tensor:
    """Return one-step targets. `ended` is false at a timeout, which is bootstrapped."""
    return rewards + discount * torch.where(ended, 0.0, torch.minimum(*next_values))


class RecurrentTD3(Learner, TD3_RNN):
    """TD3 whose exploration noise is the actor's Gaussian, at its initial standard deviation."""

    settings: OffPolicySettings

    def __init__(
        self,
        actor: GaussianActor,
        critics: tuple[Critic, Critic],
        settings: OffPolicySettings,
        supervision: AuxiliarySupervision = NO_SUPERVISION,
        process_group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        actor.log_std.requires_grad_(False)
        models = {"policy": actor, "critic_1": critics[0], "critic_2": critics[1]}
        models |= {f"target_{name}": copy.deepcopy(model) for name, model in models.items()}
        noise = {"mean": 0.0, "std": settings.target_noise, "device": actor.device}
        cfg = TD3_CFG(
            **get_scaler_config("state", critics[0].num_states, actor.device),
            exploration_noise=dict,  # unused, but skrl warns without one
            smooth_regularization_noise=GaussianNoise,
            smooth_regularization_noise_kwargs=noise,
            experiment=NO_EXPERIMENT,
        )
        TD3_RNN.__init__(self, models=models, device=actor.device, cfg=cfg)
        Learner.__init__(self, settings, supervision, process_group)
        modules = self.checkpoint_modules
        self.policy_optimizer = modules["policy_optimizer"] = self._create_optimizer(actor)
        self.critic_optimizer = modules["critic_optimizer"] = self._create_optimizer(*critics)

    def attach_environment(self, env: BatchedEnvironment) -> None:
        super().attach_environment(env)
        self._stored_steps = 0  # steps of the ring buffer that hold data
        self._update_count = 0

    def _get_storage_shape(self) -> tuple[int, int]:
        return self.settings.ring_steps, 0

    def update(self, **_: int) -> None:
        settings, rollout = self.settings, self.rollout
        self._stored_steps = max(self._stored_steps, self._cursor)
        newest_states = rollout.states[self._cursor - settings.rollout_steps : self._cursor]
        self._update_scaler(self._state_preprocessor, newest_states)
        if self._stored_steps < settings.warm_up_steps:
            return
        actor_learning_rate = self._limit_learning_rate(settings.learning_rate)
        self._set_learning_rate(self.policy_optimizer, actor_learning_rate)
        self._set_learning_rate(self.critic_optimizer, settings.learning_rate)
        # Counted across updates, so that policy_delay may exceed gradient_steps.
        first_step = self._update_count * settings.gradient_steps
        self._update_count += 1
        for step in range(first_step, first_step + settings.gradient_steps):
            self._check_stop_condition()
            window = rollout.sample_replay_window(
                settings.window_steps, settings.sequences, self._cursor, self._stored_steps
            )
            self._run_gradient_step(window, update_actor=step % settings.policy_delay == 0)

    def _run_gradient_step(self, full_window: Window, update_actor: bool) -> None:
        settings, rollout = self.settings, self.rollout
        with torch.set_grad_enabled(update_actor and not self._is_actor_frozen):
            window = Window(full_window.rows[settings.burn_in_steps : -1])
            sequences, outputs = self._recompute_memories(self.policy, full_window, window)
        targets, taken_actions = (
            self.compute_targets(full_window),
            window(rollout.actions).clamp(-1, 1),
        )
        critics = {"first critic": self.critic_1, "second critic": self.critic_2}
        errors = [
            nn.functional.mse_loss(
                self._compute_q_values(critic, sequences, taken_actions), targets
            )
            for critic in critics.values()
        ]
        losses = {"Critic": errors[0] + errors[1]}
        self._log_metrics([self._apply_gradients(self.critic_optimizer, critics, losses)])
        if not update_actor:
            return
        actions = outputs["mean_actions"]
        losses = {
            "Policy": -self._compute_q_values(
                self.critic_1, sequences, actions.clamp(-1, 1)
            ).mean(),
            "Least action": settings.least_action_weight * actions.square().mean(),
            **self._compute_auxiliary_losses(
                outputs, sequences.states, window(rollout.teacher_actions)
            ),
        }
        self._log_metrics(
            [self._apply_gradients(self.policy_optimizer, {"actor": self.policy}, losses)]
        )
        for name in ("policy", "critic_1", "critic_2"):
            self.models[f"target_{name}"].update_parameters(
                self.models[name], polyak=settings.polyak
            )

    @torch.no_grad()
    def compute_targets(self, full_window: Window) -> Tensor:
        """Return the target of each step of the window, except the burn-in and the last step."""
        rollout, burn_in = self.rollout, self.settings.burn_in_steps
        window = Window(full_window.rows[burn_in:-1])
        sequences, outputs = self._recompute_memories(
            self.target_policy, full_window, Window(full_window.rows[burn_in:])
        )
        values = [v[1:] for v in self._compute_next_values(sequences, outputs["mean_actions"])]
        if (timed_out := window(rollout.timed_out)).any():
            # A timeout's next observation is its final frame, not the next episode's first.
            rows, memory = window.rows[timed_out], sequences.actor_memories[:-1][timed_out]
            actions, final = self._evaluate_final_frames(self.target_policy, rows, memory)
            for value, final_value in zip(
                values, self._compute_next_values(final, actions), strict=True
            ):
                value[timed_out] = final_value[0]
        ended = sequences.starts[1:] & ~timed_out
        discount, min_values = self.settings.discount, torch.minimum(*values)
        targets = compute_bellman_targets(
            window(rollout.rewards), ended, discount, (values[0], values[1])
        )
        # Peng's Q(lambda): the next step's target partly replaces the critics' value.
        trace_discounts = discount * self.settings.trace_decay * ~sequences.starts[1:]
        for step in reversed(range(len(targets) - 1)):
            targets[step] += trace_discounts[step] * (targets[step + 1] - min_values[step])
        return targets

    def _recompute_memories(
        self, actor: Actor, full_window: Window, window: Window
    ) -> tuple[Sequences, dict[str, Tensor]]:
        """Run `actor` over `window`. The stored memory is stale, so a burn-in refreshes it."""
        memory, sequences = (
            full_window.get_first_step(self.rollout.actor_memories),
            self.rollout.get_sequences(window),
        )
        with self._create_autocast():
            if burn_in := self.settings.burn_in_steps:
                burn_in_sequences = self.rollout.get_sequences(Window(full_window.rows[:burn_in]))
                with torch.no_grad():
                    memory = actor.update_memory(
                        burn_in_sequences.observations, memory, burn_in_sequences.starts
                    )[-1]
            memories = actor.update_memory(sequences.observations, memory, sequences.starts)
            actions = actor.head(memories)
        sequences.actor_memories = sequences.live_memories = memories.detach()
        return sequences, {"memory": memories, "mean_actions": actions}

    def _compute_next_values(self, sequences: Sequences, actions: Tensor) -> list[Tensor]:
        limit = self.cfg.smooth_regularization_clip
        noise = self._smooth_regularization_noise.sample(actions.shape).clamp(-limit, limit)
        smoothed = (actions.clamp(-1, 1) + noise).clamp(-1, 1)
        return [
            self._compute_q_values(critic, sequences, smoothed)
            for critic in (self.target_critic_1, self.target_critic_2)
        ]

    def _compute_q_values(self, critic: Critic, sequences: Sequences, actions: Tensor) -> Tensor:
        inputs = {"sequences": sequences, "taken_actions": actions}
        with self._create_autocast():
            return critic.act({"states": self._state_preprocessor(sequences.states), **inputs})[0]
