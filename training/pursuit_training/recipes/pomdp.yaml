# A starting point for other Gymnasium environments: see docs/any-pomdp.md.
steps: 300000
route_reward: 0.0

network:
  memory: 64
  actor_head: [64]
  critic_head: [64, 64]

ppo:
  environments: 64
  rollout_steps: 32
  sequence_steps: 32
  epochs: 3
  minibatches: 4
  gae_lambda: 0.9
  reward_scale: 1.0
  entropy_weight: 0.01
  auxiliary_weight: 0.0
  teacher_weight: 0.0
  learning_rate: 0.003
  final_noise: null
