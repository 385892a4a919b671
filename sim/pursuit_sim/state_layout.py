"""Named slices of the privileged state, as in `state[..., PURSUER_POSITION_W]`.

SI units. A suffix of _W is the world frame, and _B the drone's body frame. A rotation is the first
two columns of the body-to-world matrix, row by row. docs/scenarios.md explains each quantity.
"""

PURSUER_ROTATION = slice(0, 6)
PURSUER_VELOCITY_B = slice(6, 9)
PURSUER_RATES_B = slice(9, 12)
PURSUER_POSITION_W = slice(12, 15)
EVADER_VISIBLE = slice(15, 16)
EVADER_OFFSET_W = slice(16, 19)  # from the pursuer
EVADER_BEARING = slice(19, 20)  # from body x, over pi / 2, at most 1
EVADER_DISTANCE = slice(20, 21)  # over sqrt(3) m
EVADER_RELATIVE_VELOCITY_W = slice(21, 24)
PURSUER_ROTOR_SPEEDS = slice(24, 28)  # over the maximum
EVADER_ROTOR_SPEEDS = slice(28, 32)
EVADER_ROTATION = slice(32, 38)
EVADER_RATES_B = slice(38, 41)
PURSUER_RATE_INTEGRAL = slice(41, 44)
EVADER_VELOCITY_INTEGRAL = slice(44, 47)
EVADER_ATTITUDE_INTEGRAL = slice(47, 50)
EVADER_RATE_INTEGRAL = slice(50, 53)
EVADER_KIND = slice(53, 58)  # one-hot, by `constants.Evader`
REFERENCE_POSITION_W = slice(58, 61)  # of the evader's path
REFERENCE_VELOCITY_W = slice(61, 64)

# In a pair, whose evader has the firmware's controllers, these replace its first two integrals.
EVADER_SETPOINT_W = EVADER_VELOCITY_INTEGRAL  # the newest velocity command
INTERVENTION = EVADER_ATTITUDE_INTEGRAL  # whether braking, for how many seconds, the speed factor

# Only in a scenario with `room_features`. A proximity is 1 at contact, and 0.5 at 0.6 m.
WALL_PROXIMITIES = slice(64, 70)  # at low x, y and z, then at high x, y and z
OBSTACLE_PROXIMITIES_W = slice(70, 76)  # of the two nearest, as vectors towards them
CLOSING_RATES = slice(76, 80)  # speed times proximity: walls, floor or ceiling, those two obstacles
EVADER_PROXIMITIES = slice(80, 82)  # to the room's surfaces, and to the nearest obstacle
ROUTE_LENGTHS = slice(82, 84)  # to the evader, and its excess over the straight line
ROOM_SIZE = slice(84, 88)  # along x, y and z, then the number of obstacles
