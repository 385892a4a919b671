# The open room as a real Crazyflie 2.1 Brushless would fly it.
# Airframe figures are Crazyflow 0.4's and the firmware's. Weigh your own drone.
extends: open

airframe:
  firmware: brushless
  mass: 0.0434
  inertia: [25.0e-6, 28.0e-6, 49.0e-6]
  arm_length: 0.050
  thrust_coefficient: 3.84e-8
  torque_coefficient: 2.185e-10
  max_rotor_speed: 3020.0          # at 4.2 V
  motor_lag: 0.065
  drag: [3.24e-6, 3.24e-6, 3.72e-6]

action:
  max_body_rate: [2.5, 2.5, 1.5]
  min_thrust_to_weight: 0.6        # the firmware takes a second under 0.5 for a crash
  max_thrust_to_weight: 1.7

episode:
  capture_distance: 0.4

randomisation:
  mass: 0.08
  inertia: 0.2
  thrust: 0.05
  rotor_imbalance: 0.02
  motor_lag: 0.25
  battery_volts: [3.3, 4.1]
  delay: [0.0, 0.08]

noise:
  position: 0.005
  attitude_deg: 0.5
  depth: 0.01
  mask_dropout: 0.05
  frame_loss: 0.02
