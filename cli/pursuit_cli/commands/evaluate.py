"""`pursuit eval` and `pursuit render`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pursuit_cli.options import (
    POLICY_HELP,
    Backend,
    BackendOption,
    EpisodeSeed,
    EvaderOption,
    Json,
    Overrides,
    PolicySource,
    RoomSource,
    ScenarioSource,
)

if TYPE_CHECKING:
    from pursuit_deploy.policy import Policy
    from pursuit_sim.config.scenario import Scenario

_INITIAL_STATUS = "starting the simulator"


def _create_isaac_lab_env(num_envs: int, scenario: "Scenario") -> Any:
    from pursuit_training.distributed.resources import Compute

    return Compute("isaaclab").create_environment(scenario, num_envs)


def _get_default_output_path(policy: "Policy", suffix: str) -> Path:
    """Return a path beside the policy file or, for a shipped policy, in the working directory."""
    from pursuit_deploy.policy import SHIPPED_DIRECTORY

    path = Path(policy.path.name) if policy.path.parent == SHIPPED_DIRECTORY else policy.path
    return path.with_suffix(suffix)


def evaluate_policies(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="POLICY",
            help=f"{POLICY_HELP} Further policies are compared with the first.",
        ),
    ],
    scenario_source: ScenarioSource = None,
    room: RoomSource = None,
    evader: EvaderOption = None,
    episodes: Annotated[
        int | None,
        typer.Option(
            help="The number of episodes for each policy.",
            show_default="1000; 200 for each point of --sweep",
        ),
    ] = None,
    seed: EpisodeSeed = 0,
    backend: BackendOption = Backend.BUILTIN,
    episodes_csv: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a .csv row for each policy and episode."),
    ] = None,
    sweep: Annotated[
        bool,
        typer.Option(
            "--sweep",
            help="Plot the capture rate or follow fraction against delay, mass, thrust, noise and "
            "camera errors.",
        ),
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The plot of --sweep: a .png, .svg or .pdf file.", show_default="beside the policy"
        ),
    ] = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Evaluate a policy in simulation, or compare several on the same episodes."""
    import numba

    from pursuit_cli.evaluation_report import format_comparison, format_evaluation
    from pursuit_cli.output import print_result, show_progress
    from pursuit_deploy.evaluation import compare_policies, evaluate
    from pursuit_deploy.evaluation.episodes import DEFAULT_EPISODES
    from pursuit_deploy.policy import Policy, get_evader_overrides
    from pursuit_sim.config.loader import parse_overrides
    from pursuit_sim.env import PursuitVectorEnv
    from pursuit_sim.utils.errors import InputError

    if sweep and backend != Backend.BUILTIN:
        raise InputError(f"--sweep needs --backend {Backend.BUILTIN}, not {backend}")
    if sweep and len(sources) > 1:
        raise InputError(f"--sweep takes one policy, not {len(sources)}: sweep each separately")
    if sweep and episodes_csv:
        raise InputError("--episodes-csv cannot be combined with --sweep: use --json for its data")
    if out and not sweep:
        raise InputError("--out names the plot of --sweep: add --sweep, or use --episodes-csv")
    policies = [Policy(source, threads=numba.config.NUMBA_NUM_THREADS) for source in sources]
    parsed_overrides = get_evader_overrides(evader) | parse_overrides(overrides or ())
    if sweep:
        scenario = policies[0].resolve_scenario(scenario_source, parsed_overrides, room)
        _run_sweep(policies[0], out, scenario, episodes, seed, as_json)
        return

    episodes = DEFAULT_EPISODES if episodes is None else episodes
    total_count = episodes * len(policies)
    with show_progress(_INITIAL_STATUS) as update_progress:
        options: dict[str, Any] = {
            "episodes": episodes,
            "seed": seed,
            "on_progress": lambda count: update_progress(
                count / total_count, f"{count:,} episodes"
            ),
            "create_env": (
                _create_isaac_lab_env if backend == Backend.ISAACLAB else PursuitVectorEnv
            ),
            "episodes_csv": episodes_csv,
        }
        if len(policies) == 1:
            scenario = policies[0].resolve_scenario(scenario_source, parsed_overrides, room)
            result = evaluate(policies[0], scenario, **options)
            parts = format_evaluation(result)
        else:
            result = compare_policies(
                policies, scenario_source, overrides=parsed_overrides, room=room, **options
            )
            parts = format_comparison(result)
    if episodes_csv:
        result["episodes_csv"] = str(episodes_csv.expanduser())
        parts.append(f"Episodes: {result['episodes_csv']}")
    print_result(result, as_json, *parts)


def _run_sweep(
    policy: "Policy",
    out: Path | None,
    scenario: "Scenario",
    episodes: int | None,
    seed: int,
    as_json: bool,
) -> None:
    from pursuit_cli.evaluation_report import format_sweep
    from pursuit_cli.output import print_result, show_progress
    from pursuit_deploy.evaluation.robustness_sweep import AXES, DEFAULT_EPISODES, run_sweep

    plot_path = out.expanduser() if out else _get_default_output_path(policy, ".sweep.png")
    episodes = DEFAULT_EPISODES if episodes is None else episodes
    with show_progress(_INITIAL_STATUS) as update_progress:
        result = run_sweep(policy, plot_path, scenario, episodes, seed, update_progress)
    print_result(
        result, as_json, *format_sweep(result, {name: axis.label for name, axis in AXES.items()})
    )


def render_episodes(
    source: PolicySource,
    scenario_source: ScenarioSource = None,
    room: RoomSource = None,
    evader: EvaderOption = None,
    out: Annotated[
        Path | None, typer.Option(help="An .mp4 or .gif file.", show_default="beside the policy")
    ] = None,
    episodes: Annotated[int, typer.Option(help="The number of episodes to render.")] = 4,
    seed: EpisodeSeed = 0,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Render a video of the scene beside the policy's depth and mask images."""
    from pursuit_cli.evaluation_report import format_video
    from pursuit_cli.output import print_result
    from pursuit_deploy.evaluation.metrics import get_intervention_counts
    from pursuit_deploy.policy import Policy, get_evader_overrides
    from pursuit_deploy.reporting.video import SIGNATURE, render_video
    from pursuit_sim.config.loader import parse_overrides
    from pursuit_sim.utils.files import choose_output_path

    policy = Policy(source)
    parsed_overrides = get_evader_overrides(evader) | parse_overrides(overrides or ())
    scenario = policy.resolve_scenario(scenario_source, parsed_overrides, room)
    default_path = _get_default_output_path(policy, ".mp4")
    path = out.expanduser() if out else choose_output_path(default_path, SIGNATURE)
    statuses = render_video(policy, path, scenario, episodes, seed)
    result = {
        "video": str(path),
        "task": scenario.episode.task,
        "outcomes": [status.outcome.name.lower() for status in statuses],
        "interventions": [
            int(get_intervention_counts(status.outcome, status.intervention_count))
            for status in statuses
        ],
        "follow_fractions": [
            float(status.follow_fraction) if scenario.is_follow else None for status in statuses
        ],
    }
    print_result(result, as_json, format_video(result))
