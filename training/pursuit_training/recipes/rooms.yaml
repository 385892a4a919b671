# The default for random rooms or a real depth camera's errors. Seeing obstacles takes longer to
# learn than one room does, so the teacher and the auxiliary loss count for more.
steps: 6000000

network:
  encoder: nearest-patches
  initial_log_std: -1.2    # larger action noise ends most episodes at the guard

ppo:
  sequence_steps: 16
  minibatches: 8
  discount: 0.995
  auxiliary_weight: 8.0
  teacher_weight: 45.0
  teacher_huber_delta: 0.15  # the teacher's turns towards a hidden evader cannot be predicted
  teacher_steps: 6000000
  learning_rate: 0.006

fine_tuning:               # for --from with a policy file
  warm_up_steps: 16000
  max_learning_rate: 0.004
  teacher_weight: 160.0   # PPO alone, with a new critic, makes the actor worse in a short run
