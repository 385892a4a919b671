# The memory-state critic and two ablations: without the state, and without the stop-gradient.
extends: laptop
scenarios: [open]
critics:
  - memory-state
  - pursuit_training.ablations.MemoryOnly
  - pursuit_training.ablations.NoStopGradient
