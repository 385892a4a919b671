# The published network and PPO settings. docs/method.md lists where the learner differs.
steps: 51200000
route_reward: 0.0

network:
  encoder: paper
  memory: 256
  actor_head: []
  critic_head: [256, 128, 64]
  initial_log_std: 0.0
  start_at_hover: false

ppo:
  environments: 512
  rollout_steps: 32
  sequence_steps: 16
  epochs: 8
  minibatches: 4
  discount: {empty_room: 0.99, with_obstacles: 0.999}
  gae_lambda: 0.95
  reward_scale: 0.1
  bootstrap_timeouts: false
  ratio_clip: 0.2
  value_clip: 0.2
  value_weight: 2.0
  entropy_weight: 0.0025   # the published 0.01 is on the mean over four actions
  auxiliary_weight: 0.0
  teacher_weight: 0.0
  optimizer: adam
  learning_rate: 0.0003
  schedule: kl-adaptive
  final_noise: null
  gradient_clip: 1.0
  precision: float32
