# The published wall room: an opaque slab with a passage at each end.
extends: open

obstacles:
  - center: [0.0, 0.0, 1.0]
    size: [0.05, 2.5, 2.0]
    clearance: [0.15, 0.0, 0.0]
