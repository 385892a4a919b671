format: 1
name: tiny
scenarios: [open]
environments: []
critics: [memory-state, pursuit_training.ablations.MemoryOnly]
seeds: [1]
recipe: fast
steps: 256
set:
  ppo.environments: 8
  ppo.rollout_steps: 32
  ppo.minibatches: 2
  ppo.sequence_steps: 16
  ppo.epochs: 2
  network.memory: 8
  network.actor_head: []
  network.critic_head: []
variants: {}
evaluation_episodes: 4
