# One real Crazyflie follows another in any indoor lab, and keeps it in view.
extends: pair-random

episode:
  task: follow
  seconds: 30.0
