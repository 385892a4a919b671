# Any indoor lab, with the Crazyflie 2.1+ of flight-open-plus.
extends: flight-random

airframe:
  firmware: 2.1+
  mass: 0.0318
  inertia: [16.8e-6, 16.8e-6, 29.8e-6]
  arm_length: 0.046
  thrust_coefficient: 1.32e-8
  torque_coefficient: 9.23e-11
  max_rotor_speed: 4600.0
  motor_lag: 0.11                  # at hover
  drag: [1.39e-6, 1.39e-6, 1.73e-6]

action:
  max_body_rate: [1.2, 1.2, 0.8]
  max_thrust_to_weight: 1.4

guard:
  max_tilt_deg: 30.0

randomisation:
  motor_lag: 0.18
  battery_volts: [3.1, 3.9]
