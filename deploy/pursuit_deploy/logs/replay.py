"""`pursuit log replay`: replays frames through a policy, and commands through the simulator."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pursuit_deploy.logs import schema
from pursuit_deploy.logs.actions import (
    ACTION_TOLERANCE,
    ActionComparison,
    compare_actions,
    load_attached_policy,
)
from pursuit_deploy.logs.command_replay import replay_commands
from pursuit_deploy.logs.pages import resolve_page_path
from pursuit_deploy.logs.recording import Recording
from pursuit_deploy.policy import Policy
from pursuit_deploy.reporting import plots
from pursuit_deploy.reporting.html import (
    ALARM_COLOUR,
    EXPECTED_COLOUR,
    MEASURED_COLOUR,
    format_figure,
    format_heading,
    write_page,
)
from pursuit_sim.config.scenario import Scenario


def replay_log(
    source: str | Path,
    policy: Policy | None = None,
    scenario: Scenario | None = None,
    output_path: Path | None = None,
) -> dict[str, Any]:
    """Write the replay page, and return what `pursuit log replay --json` prints.

    `policy` and `scenario` default to those stored in the log.
    """
    recording = Recording(source)
    page_path = resolve_page_path(recording.path, output_path, ".replay.html")
    model_result, model_html = replay_commands(recording, scenario or recording.scenario)
    action_result, action_html = _replay_frames(recording, policy)
    write_page(
        page_path,
        f"Replay of {recording.path.name}",
        *recording.list_warnings(),
        format_heading("Frames replayed through the policy"),
        action_result["verdict"],
        *action_html,
        format_heading("Commands replayed through the simulator"),
        model_result["verdict"],
        *model_html,
    )
    return {
        "log": str(recording.path),
        "complete": recording.complete,
        "actions": action_result,
        "model": model_result,
        "page": str(page_path),
    }


def _replay_frames(
    recording: Recording, requested_policy: Policy | None
) -> tuple[dict[str, Any], list[str]]:
    """Return the `actions` entry of the result, and the HTML elements of its section."""
    is_logged_policy = (
        requested_policy is None or requested_policy.content == recording.policy_content
    )
    action_count = len(recording.get_series(schema.ACTION_TOPIC)["time"])
    result: dict[str, Any] = {
        "own_policy": is_logged_policy,
        "recorded": action_count,
        "frames": 0,
        "match": None,
    }
    if not action_count:
        return result | {"verdict": "No policy flew, so there are no actions to replay."}, []
    if (policy := requested_policy or load_attached_policy(recording)) is None:
        return result | {"verdict": "The log contains no policy: specify one with --policy."}, []
    comparison = compare_actions(recording, policy)
    if not (frame_count := len(comparison.time)):
        return result | {"verdict": "The log contains no frame for any recorded action."}, []

    mismatch_times = comparison.time[comparison.difference > ACTION_TOLERANCE].tolist()
    worst_row = int(comparison.difference.argmax())
    max_difference = float(comparison.difference[worst_row])
    policy_name = "The logged policy" if is_logged_policy else str(policy.path)
    if mismatch_times:
        verdict = (
            f"{policy_name} differs on {len(mismatch_times):,} of {frame_count:,} frames, first at "
            f"{mismatch_times[0]:.2f} s. The largest difference is {max_difference:.3f}, at "
            f"{comparison.time[worst_row]:.2f} s; actions range from -1 to 1."
        )
    else:
        verdict = f"{policy_name} reproduces the recorded action for all {frame_count:,} frames."
    if frame_count < action_count:
        verdict += f" Missing frames leave {action_count - frame_count:,} more actions unchecked."
    if policy.scenario.camera != recording.scenario.camera:
        verdict += " Its training camera differs from the camera that produced these frames."
    result |= {
        "frames": frame_count,
        "match": not mismatch_times,
        "differing": len(mismatch_times),
        "first_difference_time": mismatch_times[0] if mismatch_times else None,
        "max_difference": max_difference,
        "verdict": verdict,
    }
    figure = _plot_actions(comparison, comparison.episode[worst_row])
    return result, [format_figure(figure, "Recorded and replayed actions")]


def _plot_actions(comparison: ActionComparison, worst_episode: float) -> Figure:
    figure = plots.create_figure(7)
    top, bottom = plots.split_figure(figure, 3)
    overview = top.subplots()
    overview.plot(comparison.time, comparison.difference, ".", ms=3, color=MEASURED_COLOUR)
    overview.axhline(ACTION_TOLERANCE, color=ALARM_COLOUR, lw=1)
    overview.set(ylabel="difference", title="All frames, and the tolerance", xlabel="s")
    rows = comparison.episode == worst_episode
    times = comparison.time[rows]
    lines = [
        plots.Line("recorded", MEASURED_COLOUR, times, comparison.recorded[rows]),
        plots.Line("replayed", EXPECTED_COLOUR, times, comparison.replayed[rows], "--"),
    ]
    panels = plots.draw_lines(bottom, (*plots.RESPONSE_LABELS[:3], "thrust, N"), lines)
    panels[0].set_title(f"Episode {worst_episode:.0f}, with the largest difference", loc="left")
    return figure
