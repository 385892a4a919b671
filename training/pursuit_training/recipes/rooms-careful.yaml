# For the last points of capture in random rooms: a larger memory, and a teacher that stays for
# the whole run. It is slower than `rooms` at first.
extends: rooms
steps: 24000000

network:
  memory: 192
  actor_head: [192]

ppo:
  environments: 512
  teacher_steps: 40000000
  full_rate_steps: 300000
