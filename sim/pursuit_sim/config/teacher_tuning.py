"""The gains and limits of the scripted teacher, for each kind of task. SI units.

The values for clutter and for a real evader come from an evolution strategy, in which the teacher
had a trained actor's estimation errors and forgot obstacles half a second after they left the view.
"""

from typing import NamedTuple


class TeacherTuning(NamedTuple):
    speed: float = 1.3  # towards a visible evader
    route_speed: float = 1.3  # towards a waypoint
    feedforward: float = 1.0  # the fraction of the evader's velocity that is added
    climb_gain: float = 0.0  # 1/s, towards the evader's height
    height_offset: float = 0.0  # from that height
    max_climb: float = 10.0
    corridor: float = 0.0  # the margin that a straight leg keeps from obstacles
    corridor_height: float = 0.0  # and above or below them
    # The drone stops this far from a real evader. A gain in 1/s of 0 disables that.
    evader_standoff: float = 0.0
    evader_braking: float = 0.0
    evader_lookahead: float = 0.0  # s
    evader_tilt_lookahead: float = 0.0  # s, for the speed that the present tilt will add
    evader_feedforward: float = 0.0  # the fraction of its receding speed that is relied on
    # The same for surfaces. `wall_inset` is from the bounds.
    standoff: float = 0.35
    vertical_standoff: float = 0.35
    wall_inset: float = 0.0
    vertical_clearance: float = 0.0
    braking: float = 2.0
    lookahead: float = 0.0
    # Steering through gaps.
    repulsion_range: float = 1.0
    repulsion_speed: float = 0.0  # at contact
    repulsion_lookahead: float = 0.25
    max_slowdown: float = 0.0  # the fraction of the speed that is given up at contact
    fade_distance: float = 0.3  # from the evader, within which it has no effect
    # What the camera cannot see.
    route_facing: float = 0.0  # the weight of facing the next waypoint instead of the evader
    travel_facing: float = 0.0  # s/m, the weight of facing along the setpoint
    max_sideways_speed: float = 10.0
    max_reverse_speed: float = 10.0
    # The controller.
    max_acceleration: float = 4.0
    velocity_gain: float = 3.0
    vertical_gain: float = 1.0  # relative to `velocity_gain`
    tilt_gain: float = 6.0
    yaw_gain: float = 3.0


DEFAULT = TeacherTuning()
CLUTTER = TeacherTuning(
    speed=1.6,
    route_speed=1.5,
    feedforward=0.8,
    climb_gain=0.65,
    max_climb=0.85,
    corridor=0.22,
    corridor_height=0.5,
    standoff=0.39,
    vertical_standoff=0.6,
    wall_inset=0.12,
    vertical_clearance=0.53,
    braking=1.5,
    lookahead=0.4,
    repulsion_range=0.82,
    repulsion_speed=2.4,
    repulsion_lookahead=0.3,
    max_slowdown=0.72,
    fade_distance=0.33,
    route_facing=0.6,
    travel_facing=0.27,
    max_sideways_speed=1.5,
    max_reverse_speed=0.6,
    max_acceleration=3.1,
    velocity_gain=2.55,
    vertical_gain=2.0,
    tilt_gain=5.6,
    yaw_gain=3.3,
)
# For a real evader. `scene.packing` adds the scenario's distance to `evader_standoff`.
PAIR = CLUTTER._replace(
    route_speed=1.7,
    feedforward=1.05,
    climb_gain=1.5,
    height_offset=0.08,
    corridor_height=0.6,
    evader_standoff=-0.15,
    evader_braking=2.2,
    evader_lookahead=0.35,
    evader_tilt_lookahead=0.19,
    evader_feedforward=0.55,
    standoff=0.41,
    vertical_standoff=0.68,
    wall_inset=0.15,
    vertical_clearance=0.6,
    max_reverse_speed=1.1,
    max_acceleration=3.4,
    yaw_gain=2.9,
)
TRACKED = PAIR._replace(evader_feedforward=0.0)
FOLLOW = PAIR._replace(
    height_offset=0.25, wall_inset=0.3, evader_feedforward=0.9, max_reverse_speed=1.5
)
