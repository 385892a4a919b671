"""Vector and rotation maths on tuples, for kernels and for plain Python."""

import math

from pursuit_sim.kernels.core.jit import Array, inline_kernel, kernel

Vec3 = tuple[float, float, float]
Mat3 = tuple[Vec3, Vec3, Vec3]  # rows

_ROUNDING_OFFSET = 1.5 * 2.0**52  # a sum with it keeps no fraction


@inline_kernel
def fmax(a: float, b: float) -> float:
    """Compiles to one instruction, unlike `max`. Returns `b` if either is NaN."""
    return a if a > b else b


@inline_kernel
def fmin(a: float, b: float) -> float:
    return a if a < b else b


@inline_kernel
def clip(value: float, low: float, high: float) -> float:
    """Propagates NaN."""
    return fmin(high, fmax(low, value))


@inline_kernel
def load_vector(array: Array) -> Vec3:
    return array[0], array[1], array[2]


@inline_kernel
def store_vector(array: Array, value: Vec3) -> None:
    array[0], array[1], array[2] = value


@inline_kernel
def add(a: Vec3, b: Vec3) -> Vec3:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline_kernel
def subtract(a: Vec3, b: Vec3) -> Vec3:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline_kernel
def multiply(a: Vec3, b: Vec3) -> Vec3:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline_kernel
def scale(a: Vec3, factor: float) -> Vec3:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline_kernel
def dot(a: Vec3, b: Vec3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline_kernel
def cross(a: Vec3, b: Vec3) -> Vec3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline_kernel
def norm(a: Vec3) -> float:
    return math.sqrt(dot(a, a))


@inline_kernel
def get_distance(a: Vec3, b: Vec3) -> float:
    return norm(subtract(a, b))


@inline_kernel
def to_rotation_matrix(quaternion: Array) -> Mat3:
    w, x, y, z = quaternion[0], quaternion[1], quaternion[2], quaternion[3]
    return (
        (1.0 - 2.0 * (y * y + z * z), 2.0 * (x * y - w * z), 2.0 * (x * z + w * y)),
        (2.0 * (x * y + w * z), 1.0 - 2.0 * (x * x + z * z), 2.0 * (y * z - w * x)),
        (2.0 * (x * z - w * y), 2.0 * (y * z + w * x), 1.0 - 2.0 * (x * x + y * y)),
    )


@inline_kernel
def to_world(r: Mat3, v: Vec3) -> Vec3:
    return dot(r[0], v), dot(r[1], v), dot(r[2], v)


@inline_kernel
def to_body(r: Mat3, v: Vec3) -> Vec3:
    return add(add(scale(r[0], v[0]), scale(r[1], v[1])), scale(r[2], v[2]))


@kernel
def set_attitude(quaternion: Array, roll: float, pitch: float, yaw: float) -> None:
    """Store Rz(yaw) Ry(pitch) Rx(roll)."""
    cr, sr = math.cos(roll / 2), math.sin(roll / 2)
    cp, sp = math.cos(pitch / 2), math.sin(pitch / 2)
    cy, sy = math.cos(yaw / 2), math.sin(yaw / 2)
    quaternion[0] = cr * cp * cy + sr * sp * sy
    quaternion[1] = sr * cp * cy - cr * sp * sy
    quaternion[2] = cr * sp * cy + sr * cp * sy
    quaternion[3] = cr * cp * sy - sr * sp * cy


@inline_kernel
def atan2(y: float, x: float) -> float:
    """Accurate to 2e-8 rad (Abramowitz and Stegun, 4.4.49). libm's would double the step time."""
    ax, ay = abs(x), abs(y)
    t = fmin(ax, ay) / fmax(fmax(ax, ay), 1e-300)
    s = t * t
    s2 = s * s
    low = (1.0 - 0.3333314528 * s) + s2 * (0.1999355085 - 0.1420889944 * s)
    high = (0.1065626393 - 0.0752896400 * s) + s2 * (0.0429096138 - 0.0161657367 * s)
    angle = t * (low + s2 * s2 * (high + s2 * s2 * 0.0028662257))
    angle = math.pi / 2 - angle if ay > ax else angle
    return math.copysign(math.pi - angle if x < 0.0 else angle, y)


@inline_kernel
def sincos(angle: float) -> tuple[float, float]:
    """Accurate to 1e-11 for 1,000 turns, from the quarter angle. libm's does not vectorise."""
    turns = (angle * (0.5 / math.pi) + _ROUNDING_OFFSET) - _ROUNDING_OFFSET
    x = 0.25 * (angle - turns * (2 * math.pi))
    s = x * x
    s2 = s * s
    low = (1.0 - s * (1 / 6)) + s2 * (1 / 120 - s * (1 / 5040))
    high = (1 / 362880 - s * (1 / 39916800)) + s2 * (1 / 6227020800 - s * (1 / 1307674368000))
    sin = x * (low + s2 * s2 * high)
    sin, cos = 2.0 * sin * math.sqrt(1.0 - sin * sin), 1.0 - 2.0 * sin * sin
    return 2.0 * sin * cos, 1.0 - 2.0 * sin * sin


@inline_kernel
def to_euler_angles(r: Mat3) -> Vec3:
    """Return roll, pitch and yaw in radians."""
    level = math.sqrt(r[2][1] * r[2][1] + r[2][2] * r[2][2])
    return atan2(r[2][1], r[2][2]), atan2(-r[2][0], level), atan2(r[1][0], r[0][0])


@inline_kernel
def get_yaw(quaternion: Array) -> float:
    return to_euler_angles(to_rotation_matrix(quaternion))[2]


@inline_kernel
def wrap_angle(angle: float) -> float:
    """Wrap the difference of two angles into [-pi, pi)."""
    angle = angle - 2 * math.pi if angle >= math.pi else angle
    return angle + 2 * math.pi if angle < -math.pi else angle
