# A smoke test of about two minutes. It is too short to rank the critics.
scenarios: [open]
seeds: [1, 2, 3]
steps: 150000
evaluation_episodes: 200
