# The paper's grid: 160 runs of 51.2M steps. GPUs are recommended.
scenarios: [open, wall]
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 17, 19, 21, 27, 37, 42, 123]
recipe: paper
evaluation_episodes: 10000
