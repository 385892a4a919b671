# Recurrent TD3: twin critics Q(s, z, a) on the actor's detached memory, and a replay buffer.
steps: 1000000

network:
  initial_log_std: -1.0    # the exploration noise, which is constant

off_policy:                # replaces `ppo`; fast.yaml explains the keys that both have
  environments: 64
  rollout_steps: 8         # between updates
  replay_steps: 200000     # buffer capacity, over all environments
  burn_in_steps: 4         # refresh a stored memory before learning from it
  sequence_steps: 12
  sequences: 64            # in a gradient step, on each worker
  gradient_steps: 4        # in an update
  policy_delay: 2          # critic steps for each step of the actor and the targets
  trace_decay: 0.8         # of the targets along a sequence; 0 is the one-step target of TD3
  polyak: 0.05
  target_noise: 0.1
  least_action_weight: 0.005 # on the mean square of the action
  discount: 0.99
  reward_scale: 1.0
  bootstrap_timeouts: true
  auxiliary_weight: 1.0
  optimizer: muon
  learning_rate: 0.002     # falls to 2% over the second half of the budget
  gradient_clip: 1.0
  precision: auto
