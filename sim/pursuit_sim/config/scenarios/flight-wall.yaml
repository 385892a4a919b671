# The wall room as a real Crazyflie 2.1 Brushless would fly it.
extends: flight-open

obstacles:
  - center: [0.0, 0.0, 1.0]
    size: [0.05, 2.5, 2.0]
    clearance: [0.15, 0.0, 0.0]
