# The default recipe, tuned for a short training time. Every other recipe extends this one.
format: 1

critic: memory-state       # or history-state, state, observation-state, module.Class
steps: 6000000             # the budget, unless --steps or --minutes gives one
route_reward: 5.0          # in training, for each metre gained; with obstacles or a tracked evader
reward_terms: {}           # in training, module.Class: weight; a weight of 0 removes a term

network:
  encoder: patches         # or paper, module.Class
  memory: 128              # GRU units
  actor_head: [128]        # hidden layers
  critic_head: [128, 128]
  initial_log_std: -0.5
  start_at_hover: true     # the untrained actor's mean action holds the drone's weight

ppo:
  environments: 256        # divided among the workers
  rollout_steps: 16
  sequence_steps: 8        # length of backpropagation through time
  epochs: 1
  minibatches: 4
  discount: 0.99
  gae_lambda: 0.87
  reward_scale: 0.1
  bootstrap_timeouts: true # if false, a timeout is terminal, like any other episode end
  ratio_clip: 0.2
  value_clip: 0.0          # 0 disables it
  value_weight: 1.0
  entropy_weight: 0.001    # on the sum over the four actions
  auxiliary_weight: 4.0    # 0 removes the auxiliary head
  teacher_weight: 6.0      # initial weight of imitating a scripted teacher that reads the state
  teacher_steps: 300000    # steps over which that weight decays to 0
  teacher_huber_delta: null  # action errors beyond this count linearly, not squared; or null
  optimizer: muon          # or adam
  learning_rate: 0.008
  schedule: decay          # or kl-adaptive
  full_rate_steps: 100000  # decay: after these the rate falls as 1 / sqrt(steps)
  final_noise: 0.2         # largest action standard deviation at the end of the budget; or null
  gradient_clip: 1.0       # for actor and critic separately
  precision: auto          # bfloat16 where the processor has it, else float32
