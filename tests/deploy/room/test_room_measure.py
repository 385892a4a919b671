"""The measurement procedure, with a scripted operator and a scripted source of poses."""

import math
import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pursuit_deploy.flight.safety.tracker_frame import to_z_up
from pursuit_deploy.room.fit import fit_footprint
from pursuit_deploy.room.measure import measure_room
from pursuit_deploy.room.pose_source import MeasurementError, PoseSource, Sample
from pursuit_hardware.frames import TrackerFrame
from pursuit_hardware.telemetry import Pose
from pursuit_sim import load_scenario
from pursuit_sim.utils.errors import InputError, RunError

FRAME = TrackerFrame((1.2, -0.7, 0.3), math.radians(-35))
Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
MIRROR = np.diag([1, -1, 1])
# A step is a typed line, a position (room frame) at which Enter is pressed, or an exception.
LIFT = [(0, 0, 0.02), (0.05, 0, 1.0)]
CORNERS = [(3, 2, 0.02), (-3, 2, 0.02), (-3, -2, 0.02), (3, -2, 0.02)]
EMPTY_ROOM = [*LIFT, *CORNERS, "2.6", "yes"]
OUTLINE = [(1, 0.5, 1), (2, 0.5, 1.1), (2, 1, 0.9), (1, 1, 1)]
TABLE = [*OUTLINE, "next", (1.5, 0.7, 0.8), "floor"]


class ScriptedSource:
    """Replaces `PoseSource` and the terminal. `axes` is the tracker's error, as a matrix."""

    device_name = "Crazyflie 2.1 Brushless"

    def __init__(self, steps, axes=None, mocap=None, up_axis="z", yaw_sign=1):
        self.steps, self.mocap, self.up_axis, self.messages = iter(steps), mocap, up_axis, []
        self._axes, self._yaw_sign = np.eye(3) if axes is None else axes, yaw_sign

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def read_answer(self, prompt):
        self._step = step = next(self.steps, EOFError())
        if isinstance(step, EOFError | KeyboardInterrupt):
            raise step
        if step == "above":
            self._step = next(self.steps)
        return step if isinstance(step, str) else "\n"

    def read_sample(self):
        if isinstance(self._step, Exception):
            raise self._step
        if isinstance(self._step, Sample):
            return self._step
        position = self._axes @ FRAME.to_tracker_position(self._step)
        position = to_z_up(Pose(0, position, np.eye(4)[0]), self.up_axis).position
        is_held = self._step[2] > 0.1
        yaw, spread = is_held * math.pi / 2, 0.002 * np.abs(self._axes).max()
        return Sample(position, spread, not is_held, self._yaw_sign * yaw, yaw)

    def measure_room(self, path):
        return measure_room(self, path, self.read_answer, self.messages.append)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lab.yaml"


def assert_room_with_table(scenario):
    room = scenario.room
    assert room.size == pytest.approx((6, 4, 2.6), abs=0.011)
    assert room.tracker_origin == pytest.approx(FRAME.origin, abs=0.002)
    assert room.tracker_heading_deg == pytest.approx(-35, abs=0.02)
    assert room.ceiling
    low, high = scenario.obstacles[0].solid
    assert low == pytest.approx((0.975, 0.475, 0), abs=0.0051)
    assert high == pytest.approx((2.025, 1.025, 0.825), abs=0.0051)


@pytest.mark.parametrize("options", [{}, {"axes": Y_UP, "mocap": "vicon://lab", "up_axis": "y"}])
def test_measurement_writes_fixed_crazyflie_scenario(path, options):
    hanging_box = [*((-x, y, z) for x, y, z in OUTLINE), "next", "ceiling", (-1.5, 0.7, 1.9)]
    source = ScriptedSource([*EMPTY_ROOM, *TABLE, *hanging_box, "done"], **options)
    scenario = source.measure_room(path)
    assert_room_with_table(scenario)
    assert [corner[2] for corner in scenario.obstacles[1].solid] == pytest.approx((1.88, 2.62))
    assert (scenario.random_rooms, scenario.airframe.firmware) == (None, "brushless")
    assert load_scenario("flight-random").with_room(scenario).room == scenario.room
    assert list(path.parent.iterdir()) == [path]


def test_empty_room_describes_connected_model(path):
    source = ScriptedSource([*LIFT, *CORNERS[:3], "above", (3, -2, 1.5), "2,4 m", "no", "done"])
    source.device_name = "Crazyflie 2.1"
    scenario = source.measure_room(path)
    assert (scenario.airframe.firmware, scenario.obstacles) == ("2.1+", ())
    assert (scenario.room.size[2], scenario.room.ceiling) == (2.4, False)
    assert scenario.room.tracker_origin[2] == pytest.approx(0.3)


def test_fitted_rectangle_is_inside_irregular_corners():
    generator, signs = np.random.default_rng(0), np.sign(CORNERS)[:, :2]
    for index in range(40):
        size, insets = generator.uniform(3, 10, 2), generator.uniform(0, 0.3, (4, 2))
        corners = np.column_stack((signs * (size / 2 - insets), np.zeros(4)))
        frame = TrackerFrame(generator.uniform(-5, 5, 3), generator.uniform(-math.pi, math.pi))
        corners = frame.to_tracker_position(np.roll(corners, index, axis=0))
        footprint = fit_footprint(corners, corners[:, 2])
        measured = footprint.to_room_position(corners)[:, :2]
        assert (np.abs(measured) >= np.divide(footprint.size, 2) - 0.002).all()
        assert np.prod(footprint.size) >= np.prod(size - 2 * insets.max(axis=0) - 0.02)
        assert footprint.size[0] >= footprint.size[1]


@pytest.mark.parametrize(
    ("options", "corners", "expected"),
    [
        ({"axes": Y_UP}, [], "y axis points up: run this command with --up-axis y"),
        ({"up_axis": "y"}, [], "z axis points up: run this command with --up-axis z"),
        ({"axes": np.diag([1, -1, -1])}, [], "-z axis points up"),
        ({"axes": 1000 * np.eye(3)}, [], "millimetres.*unit to metres"),
        ({"axes": MIRROR, "yaw_sign": -1}, [], "gyro.*mirrored"),
        ({"axes": MIRROR}, CORNERS, "clockwise.*mirrored"),
        ({"axes": Rotation.from_euler("x", 4, degrees=True).as_matrix()}, CORNERS, "tilted by"),
    ],
)
def test_wrong_axes_are_named_and_give_no_file(path, options, corners, expected):
    source = ScriptedSource([*LIFT, *corners], mocap="vicon://lab", **options)
    with pytest.raises(RunError, match="the input ended"):
        source.measure_room(path)
    assert re.search(expected, source.messages[1])
    assert not path.exists()


def test_bad_points_and_answers_are_retaken(path):
    moving_sample = Sample(np.zeros(3), 0.2, False, 0.0, 0.0)
    source = ScriptedSource([
        moving_sample, *LIFT, CORNERS[0], CORNERS[0], (0, 1, 0.02), "undo", CORNERS[1],
        MeasurementError("no fix"), (0, -1, 0.02), *CORNERS[2:], "260", "nan", "", "2.6", "", "y",
        (9, 0, 1), *OUTLINE[:2], "next", "done", *OUTLINE[2:], "next", "0", "0.8", "1.2", "floor",
        "done",
    ])  # fmt: skip
    assert_room_with_table(source.measure_room(path))
    rejections = [message for message in source.messages if message.startswith("Rejected")]
    expected = ["still", "within 0.5", "no fix", "angle at corner 2", "'260'", "'nan'", "''"]
    expected += ["`yes`", "outside", "at least 4", "`next`", "on the floor", "must be below"]
    for rejection, text in zip(rejections, expected, strict=True):
        assert text in rejection


@pytest.mark.parametrize("failure", [EOFError(), KeyboardInterrupt(), RunError("no telemetry")])
def test_interrupted_measurement_resumes(path, failure):
    with pytest.raises(RunError, match=r"lab\.partial\.json"):
        ScriptedSource([*EMPTY_ROOM, *TABLE[:2], failure]).measure_room(path)
    assert not path.exists()
    with pytest.raises(InputError, match="with Lighthouse"):
        ScriptedSource([], mocap="vicon://lab").measure_room(path)
    assert_room_with_table(ScriptedSource(["", "resume", *TABLE[2:], "done"]).measure_room(path))


def test_small_room_is_reported_and_saved(path):
    corners = [(x / 4, y / 3, z) for x, y, z in CORNERS]
    with pytest.raises(RunError, match=r"too small.*at least 1\.7 x 1\.7 m.*saved in"):
        ScriptedSource([*LIFT, *corners, "2.6", "yes", "done"]).measure_room(path)
    assert "tracker_heading_deg: -35.0" in path.read_text()


@pytest.mark.parametrize("name", ["lab.yaml", "lab.partial.json"])
def test_existing_file_is_not_overwritten(path, name):
    path.with_name(name).write_text("notes")
    with pytest.raises(InputError, match=f"{name} exists"):
        ScriptedSource([*EMPTY_ROOM, "done"]).measure_room(path)
    assert path.with_name(name).read_text() == "notes"


def test_file_created_during_measurement_is_not_overwritten(path):
    def generate_steps():
        yield from EMPTY_ROOM
        path.write_text("notes")
        yield "done"

    with pytest.raises(InputError, match=r"never overwritten.*partial"):
        ScriptedSource(generate_steps()).measure_room(path)
    assert path.read_text() == "notes"


@pytest.mark.parametrize(
    ("mocap", "body", "up_axis", "expected"),
    [("emulator", None, "z", "--body"), (None, None, "y", "--mocap"), (None, None, "x", "z or y")],
)
def test_invalid_pose_options_are_refused(mocap, body, up_axis, expected):
    with pytest.raises(InputError, match=expected):
        PoseSource("udp://127.0.0.1:19850", mocap, body, up_axis)
