# The four critics with the small network, equal steps and equal seeds, and without route reward,
# auxiliary loss or teacher.
scenarios: [open, wall]
steps: 600000
set:
  route_reward: 0
  ppo.auxiliary_weight: 0
  ppo.teacher_weight: 0
  ppo.final_noise: null      # scores come from training episodes, as in the paper
  ppo.environments: 128      # without a teacher, more updates on smaller batches score higher
  ppo.learning_rate: 0.004
