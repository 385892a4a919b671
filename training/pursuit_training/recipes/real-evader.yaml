# The default for a real evader in one room. Approaching it within the guard's limits takes long to
# discover by trial, so this keeps the teacher of `rooms`, with the cheaper encoder.
extends: rooms
steps: 3000000

network:
  encoder: patches

ppo:
  teacher_steps: 4000000
