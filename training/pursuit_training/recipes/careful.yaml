# For the highest capture rate: larger batches and a higher discount. Initially slower than `fast`.
# The shipped policies add `--set reward.crash=50`, which changes what is learnt and not the rules.
steps: 16000000
route_reward: 3.0

ppo:
  environments: 512
  sequence_steps: 16
  discount: 0.998          # at 0.99, two steps saved are worth one crash in a hundred
  entropy_weight: 0.002
  teacher_steps: 1000000
  full_rate_steps: 200000
  final_noise: null
