import av
import numpy as np
from PIL import Image

from helpers import make_simulator
from pursuit_deploy.evaluation.episodes import simulate_policy
from pursuit_deploy.reporting.video import render_video
from pursuit_deploy.reporting.video_status import StatusOverlay
from pursuit_sim.constants import FOLLOW_GRACE_STEPS
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.scene.drawing import HEIGHT, WIDTH


def test_video_shows_first_evaluation_episodes(tiny_policy, tmp_path):
    short_scenario = tiny_policy.resolve_scenario(overrides={"episode.seconds": 0.2})
    render_video(tiny_policy, tmp_path / "video.gif", short_scenario, episodes=1)
    with Image.open(tmp_path / "video.gif") as gif:
        assert gif.n_frames >= 6
    statuses = render_video(tiny_policy, tmp_path / "video.mp4", episodes=2)
    records = simulate_policy(tiny_policy, tiny_policy.scenario, 2, 0, None, PursuitVectorEnv)
    assert [status.outcome for status in statuses] == records.outcomes.tolist()
    with av.open(tmp_path / "video.mp4") as video:
        assert video.streams.video[0].average_rate == 25
        frames = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    assert np.abs(frames[0].astype(int) - frames[-1]).mean() > 1


def test_overlay_marks_following_and_interventions():
    simulator = make_simulator("pair-open", 1, evader="hover", overrides={"episode.task": "follow"})
    overlay = StatusOverlay(simulator)

    def get_overlay_colours():
        image = overlay.draw_status(Image.new("RGB", (WIDTH, HEIGHT)))
        return {colour for _, colour in image.getcolors(WIDTH * HEIGHT)}

    following_colour, intervention_colour = (86, 180, 255), (255, 166, 64)
    assert not get_overlay_colours() & {following_colour, intervention_colour}
    simulator.set_drone_state("pursuer", position=(0, 0, 1), quaternion=(1, 0, 0, 0))
    simulator.set_drone_state("evader", position=(1, 0, 1))
    for _ in range(FOLLOW_GRACE_STEPS + 1):
        simulator.apply_rules()
    assert following_colour in get_overlay_colours()
    simulator.set_drone_state("pursuer", velocity_w=(2, 0, 0))
    simulator.step(np.zeros((1, 4), np.float32))
    assert intervention_colour in get_overlay_colours()
