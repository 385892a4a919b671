# Any indoor lab, with a real Crazyflie 2.1 Brushless and the errors of a real depth camera.
extends: flight-open

random_rooms:                # each episode draws its room, uniformly from these ranges
  side: [3.5, 10.0]          # along x and along y
  height: [2.0, 4.0]
  ceiling_probability: 0.7
  obstacle_count: [0, 12]
  min_area_per_obstacle: 3.0 # m^2 of floor, which limits the count in a small room
  mix: {pillar: 1, partition: 1, table: 1, shelf: 1, hanging_box: 1}
  pool_size: 2048            # rooms drawn for each seed

room_features: true          # the critic's state also describes the room

reward:
  crash: 25.0                # in an unknown room, caution must be worth more than haste

camera_errors:               # drawn for each episode
  invalid_pixels: [0.0, 0.3] # fraction of each frame
  invalid_patches: [0, 3]    # rectangles of 4 to 19 pixels a side
  max_range: [3.0, 20.0]     # a pixel beyond it is invalid
  mounting_deg: 3.0          # up to this error about each axis
  focal_length: 0.05         # up to this fraction more or less, which changes the field of view

# The room of an emulated flight without --room. Random rooms take only their margins from it.
room:
  size: [6.0, 5.0, 2.6]
  ceiling: true
obstacles:
  - {center: [1.2, 0.9, 1.3], size: [0.3, 0.3, 2.6]}        # a pillar
  - {center: [-1.6, -2.1, 0.375], size: [1.6, 0.8, 0.75]}   # a table
