# The published open room. Every other scenario extends this one.
# SI units. The origin is the centre of the floor, and z points up.
format: 1

room:
  size: [6.0, 5.0, 2.0]    # between the walls along x and y, then their height
  ceiling: false           # whether the camera sees one
  wall_margin: 0.5         # a drone closer to a wall than this is out of bounds
  floor_margin: 0.2
  ceiling_margin: 0.0

obstacles: []

airframe:                  # the pursuer's; only a controlled evader differs from this one
  firmware: none           # the benchmark's rate controller; or a Crazyflie's: brushless, 2.1+
  mass: 0.0282
  inertia: [1.657e-5, 1.666e-5, 2.926e-5]
  arm_length: 0.046        # centre to rotor, in an X layout
  thrust_coefficient: 2.13e-8   # N per (rad/s)^2
  torque_coefficient: 7.8e-10   # N m per (rad/s)^2
  max_rotor_speed: 2500.0  # rad/s
  motor_lag: 0.02          # time constant
  drag: [9.1785e-7, 9.1785e-7, 10.311e-7]  # kg; times the sum of rotor speeds and the velocity

action:
  max_body_rate: 3.141592653589793  # rad/s for an action of 1; or one for each axis
  min_thrust_to_weight: 0.0         # commanded by a thrust action of -1
  max_thrust_to_weight: 3.15        # and of 1; the rotors may give less

camera:                    # 64 x 64 pixels, at the pursuer's centre
  fov_deg: [119.933439128, 119.933439128]  # across and down; a focal length of 18.5 pixels
  tilt_deg: 0.0            # upwards from body x
  near: 0.02
  far: 20.0

evader:
  mix: {hover: 1, circle: 1, lemniscate: 1, potential_field: 1}  # a kind left out has a weight of 0
  size: [0.10, 0.10, 0.03] # the box that the camera sees
  flee_speed: 1.5          # of the potential-field evader
  tracked: false           # a real drone, which the guard keeps its distance from
  controlled: false        # Pursuit flies it: a tracked second drone, with the pursuer's airframe
  # trajectory: path.csv   # your own evader: waypoints (x, y, z) or a recording (t, x, y, z)
  # waypoint_speed: 0.5    # round the loop of waypoints

episode:
  seconds: 10.0
  capture_distance: 0.2
  task: capture            # or follow, which has no capture
  follow_range: [0.6, 1.5] # the distances that count as following

reward:                    # weights; crash and those after it are subtracted
  follow: 0.1              # for each step of following, in that task
  approach: 3.0
  sight: 0.02
  win: 10.0
  crash: 10.0
  time: 1.0                # over a whole episode
  body_rate: 0.001
  intervention: 10.0       # each time that the guard brakes a pair

randomisation:             # drawn for each episode, uniformly; the actor is told none of it
  mass: 0.0                # up to this fraction more or less
  inertia: 0.0
  thrust: 0.0
  rotor_imbalance: 0.0     # each rotor's thrust, on top of that
  motor_lag: 0.0
  battery_volts: [3.7, 3.7]  # under load; matters only with a firmware
  delay: [0.0, 0.0]        # from frame to motors

noise:                     # drawn for each frame
  position: 0.0            # standard deviations of the pose that the camera and the guard get
  attitude_deg: 0.0
  depth: 0.0               # standard deviation, as a fraction of each pixel's depth
  mask_dropout: 0.0        # chance of an empty mask
  frame_loss: 0.0          # chance that a frame never arrives; the last command then holds

guard:                     # watches every drone that has a firmware; see docs/flight.md
  margin: 0.2              # from the stopping path to walls, floor, ceiling and obstacles
  evader_margin: 0.3       # to the centre of a tracked evader
  max_tilt_deg: 40.0
