format: 1
seed: 1
budget: {steps: 256, minutes: null}
overrides: {}
started_from: null
scenario:
  format: 1
  name: open
  room:
    size: [6.0, 5.0, 2.0]
    ceiling: false
    wall_margin: 0.5
    floor_margin: 0.2
    ceiling_margin: 0.0
  obstacles: []
  airframe:
    firmware: none
    mass: 0.0282
    inertia: [1.657e-05, 1.666e-05, 2.926e-05]
    arm_length: 0.046
    thrust_coefficient: 2.13e-08
    torque_coefficient: 7.8e-10
    max_rotor_speed: 2500.0
    motor_lag: 0.02
    drag: [9.1785e-07, 9.1785e-07, 1.0311e-06]
  action:
    max_body_rate: [3.141592653589793, 3.141592653589793, 3.141592653589793]
    min_thrust_to_weight: 0.0
    max_thrust_to_weight: 3.15
  camera:
    fov_deg: [119.933439128, 119.933439128]
    tilt_deg: 0.0
    near: 0.02
    far: 20.0
  evader:
    mix: {hover: 1.0, circle: 1.0, lemniscate: 1.0, potential_field: 1.0}
    size: [0.1, 0.1, 0.03]
    flee_speed: 1.5
    tracked: false
  episode: {seconds: 10.0, capture_distance: 0.2}
  reward: {approach: 3.0, sight: 0.02, win: 10.0, crash: 10.0, time: 1.0, 
      body_rate: 0.001}
  randomisation:
    mass: 0.0
    inertia: 0.0
    thrust: 0.0
    rotor_imbalance: 0.0
    motor_lag: 0.0
    battery_volts: [3.7, 3.7]
    delay: [0.0, 0.0]
  noise: {position: 0.0, attitude_deg: 0.0, depth: 0.0, mask_dropout: 0.0, 
      frame_loss: 0.0}
  guard: {margin: 0.2, evader_margin: 0.3, max_tilt_deg: 40.0}
recipe:
  format: 1
  name: fast
  critic: memory-state
  steps: 256
  route_reward: 5.0
  network:
    memory: 8
    actor_head: []
    critic_head: []
    initial_log_std: -0.5
    encoder: patches
    start_at_hover: true
  ppo: {environments: 8, rollout_steps: 32, sequence_steps: 16, discount: 0.99, 
      reward_scale: 0.1, bootstrap_timeouts: true, auxiliary_weight: 4.0, 
      teacher_weight: 6.0, teacher_steps: 300000, optimizer: muon, learning_rate: 
      0.008, gradient_clip: 1.0, precision: auto, epochs: 2, minibatches: 2, 
      gae_lambda: 0.87, ratio_clip: 0.2, value_clip: 0.0, value_weight: 1.0, 
      entropy_weight: 0.001, schedule: decay, full_rate_steps: 100000, 
      final_noise: 0.2}
  off_policy: null
versions: {python: 3.14.8, pursuit: 0.4.0, torch: 2.16.0, skrl: 2.1.1, numba: 
    0.68.1, numpy: 2.4.6, gymnasium: 1.4.0, onnx: 1.24.0, onnxruntime: 1.32.0}
