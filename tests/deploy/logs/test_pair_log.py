"""The log of two drones: its timeline, page and video, and its use in identification."""

import numpy as np
import pytest
from PIL import Image

from helpers import run_pursuit_json
from pursuit_deploy.identification.identify import identify_airframe
from pursuit_deploy.identification.segments import extract_airborne_segments
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.figures.chase import plot_chase
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.logs.summary import show_log
from pursuit_deploy.logs.timeline import read_timeline
from pursuit_sim.utils.errors import InputError
from support.flight_logs import STORED_LOG, rewrite_log, write_pair_log


@pytest.fixture(scope="module")
def pair_log(tmp_path_factory):
    return write_pair_log(tmp_path_factory.mktemp("pair") / "flight.mcap", "pair-open", "CAPTURE")


def test_show_reports_both_drones_and_writes_video_of_follow_task(tmp_path):
    path = write_pair_log(tmp_path / "flight.mcap", "follow-random", "TIMEOUT", 0.9)
    result = run_pursuit_json("log", "show", path, "--video", tmp_path / "a.gif", "--episode", 3)
    assert (result["task"], result["drones"], result["follow_fraction"]) == ("follow", 2, 0.9)
    assert (result["interventions"], result["guard_trips"]) == (2, 0)
    assert result["intervention_events"] == [
        {"episode": 3, "start": 1.4, "end": 1.8, "reason": "room"},
        {"episode": 3, "start": 2.6, "end": 3.0, "reason": "evader"},
    ]
    assert result["trials"][0]["min_separation_m"] == 0.52
    assert result["min_separation_m"] == pytest.approx(0.5)  # reached after the episode
    assert [(event["drone"], event["kind"]) for event in result["events"]] == [("evader", "land")]
    assert result["lowest_battery_volts"] == 3.7
    assert "1 completed" in path.with_suffix(".html").read_text()
    with Image.open(result["video"]) as video:
        assert video.n_frames == 50


def test_chase_plot_separates_pursuit_from_repositioning_and_marks_events(pair_log):
    recording = Recording(pair_log)
    lines = plot_chase(recording, read_timeline(recording)).axes[0].get_lines()

    def get_x_range(line):
        return pytest.approx([np.nanmin(line.get_xdata()), np.nanmax(line.get_xdata())])

    repositioning, pursuit = lines[:2]
    assert (repositioning.is_dashed(), pursuit.is_dashed()) == (True, False)
    assert (get_x_range(repositioning), get_x_range(pursuit)) == ([-1, 0.5], [-0.5, 0.48])
    markers = [
        (line.get_marker(), round(x, 2))
        for line in lines
        if line.get_linestyle() == "None"
        for x in line.get_xdata()
    ]
    pursuer_markers = [("o", -0.5), ("*", 0.48), ("^", -0.3), ("^", 0.3)]
    assert markers == [*pursuer_markers, ("o", 1), ("s", 1), ("^", 1), ("^", 1), ("x", 1)]


def test_unfinished_episode_takes_its_figures_from_the_frames(pair_log, tmp_path):
    def drop_episode_end(topic, index, message):
        is_end = (topic, index) in ((schema.EPISODE_TOPIC, 0), (schema.INTERVENTION_TOPIC, 3))
        return None if is_end else message

    recording = Recording(rewrite_log(pair_log, tmp_path / "flight.mcap", drop_episode_end))
    (episode,) = read_timeline(recording).episodes
    assert (episode.outcome, episode.follow_fraction) == ("unfinished", None)
    assert episode.min_separation == pytest.approx(0.52)
    assert episode.interventions[-1].end_time == pytest.approx(2.96)


def test_show_rejects_unknown_episode_and_invalid_video(pair_log, tmp_path):
    with pytest.raises(InputError, match="no episode 0; its episodes: 3"):
        show_log(pair_log, episode_indices=[0])
    with pytest.raises(InputError, match=r"must end in \.mp4 or \.gif"):
        show_log(pair_log, video_path=pair_log)

    def drop_masks(topic, _, message):
        return None if topic == schema.MASK_TOPIC else message

    path = rewrite_log(pair_log, tmp_path / "flight.mcap", drop_masks)
    with pytest.raises(InputError, match="no episode with frames"):
        show_log(path, video_path=tmp_path / "a.gif")
    assert list(tmp_path.iterdir()) == [path]


def test_identify_rejects_log_of_shared_radio(pair_log, tmp_path):
    path = rewrite_log(pair_log, tmp_path / "flight.mcap", shared_radio=True)
    with pytest.raises(InputError, match="two drones on one radio"):
        identify_airframe([path])


@pytest.mark.parametrize(("height_offset", "is_excluded"), [(0.8, True), (-0.8, False)])
def test_segments_exclude_downwash_of_evader(tmp_path, height_offset, is_excluded):
    recording = Recording(rewrite_log(STORED_LOG, tmp_path / "a.mcap", evader_uri="udp://evader"))
    pursuer = recording.get_poses("pursuer")
    recording.get_poses("evader").update(
        time=pursuer["time"], position=pursuer["position"] + (0.1, 0, height_offset)
    )
    assert (extract_airborne_segments(recording) == []) == is_excluded


def test_thrust_of_shared_radio_is_interpolated_without_lag(tmp_path):
    def hold_thrust_ramp(topic, index, message):
        if topic == schema.ACTUATION_TOPIC:
            message["acceleration_g"][2] = 0.01 * (index - index % hold_count)
        return message

    thrusts = []
    for hold_count in (1, 5):
        path = tmp_path / f"{hold_count}.mcap"
        rewrite_log(STORED_LOG, path, hold_thrust_ramp, shared_radio=hold_count > 1)
        thrusts.append(extract_airborne_segments(Recording(path))[0].imu[:-10, 5])
    np.testing.assert_allclose(*thrusts, atol=0.005)
