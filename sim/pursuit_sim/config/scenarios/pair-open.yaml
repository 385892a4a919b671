# Two real Crazyflies 2.1 Brushless in the open room. Pursuit flies both.
extends: flight-open

evader:
  tracked: true
  controlled: true

episode:
  capture_distance: 0.6

room_features: true

reward:
  crash: 25.0
