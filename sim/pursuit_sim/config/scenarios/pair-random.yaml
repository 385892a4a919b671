# Two real Crazyflies 2.1 Brushless in any indoor lab. Pursuit flies both.
extends: flight-random

evader:
  tracked: true
  controlled: true

episode:
  capture_distance: 0.6
