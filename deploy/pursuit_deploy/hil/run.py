"""`pursuit hil`: flies a policy on the emulator, and checks the flight against the simulator."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from pursuit_deploy.flight.episodes.episode_result import EpisodeResult
from pursuit_deploy.flight.safety.geofence import select_stricter_limits
from pursuit_deploy.flight.safety.preflight import require_flyable
from pursuit_deploy.flight.safety.tracker_frame import require_telemetry_range
from pursuit_deploy.flight.session import MAX_EPISODES, FlightSession
from pursuit_deploy.hil.comparison import compare_with_offline
from pursuit_deploy.hil.offline import get_radio_delay
from pursuit_deploy.hil.ros import find_launcher, run_ros_flight
from pursuit_deploy.hil.verdict import find_contact_failures, list_contacts
from pursuit_deploy.logs import schema
from pursuit_deploy.policy import Policy
from pursuit_hardware.emulator.client import EmulatorClient, emulator_process
from pursuit_hardware.emulator.crazyflie import require_platform
from pursuit_hardware.emulator.server import DRONE_BODY, EVADER_BODY
from pursuit_sim.config.scenario import Scenario, load_scenario
from pursuit_sim.config.sections import GuardConfig
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import require_empty_directory
from pursuit_sim.utils.seeds import get_evaluation_seed

_TASK_SECTIONS = ("name", "room", "obstacles", "evader", "episode")
_VEHICLE_SECTIONS = ("airframe", "action", "guard")
_EFFECTIVE_KEYS = (*_TASK_SECTIONS, "airframe", "randomisation.delay")
_MEMORY_SAMPLE_SECONDS = 1.0


class _MemoryMonitor:
    """Samples resident memory. Each entry of `samples` is (seconds since construction, MB)."""

    def __init__(self) -> None:
        self.samples: list[tuple[float, float]] = []
        self._start_time = time.monotonic()

    def sample_processes(self, list_processes: Callable[[], list[psutil.Process]]) -> None:
        seconds = time.monotonic() - self._start_time
        if not self.samples or seconds > self.samples[-1][0] + _MEMORY_SAMPLE_SECONDS:
            with suppress(psutil.NoSuchProcess):
                resident_bytes = sum(process.memory_info().rss for process in list_processes())
                self.samples.append((seconds, resident_bytes / 1e6))

    @property
    def growth_mb(self) -> float:
        """The growth after the first tenth of the samples, which covers start-up."""
        return self.samples[-1][1] - self.samples[len(self.samples) // 10][1]


def validate_overrides(overrides: Mapping[str, Any]) -> None:
    """Reject a key that the flight would ignore: the camera, actions and guard are the policy's."""
    for key, value in overrides.items():
        if isinstance(value, Mapping):
            validate_overrides({f"{key}.{name}": item for name, item in value.items()})
        elif not any(f"{key}.".startswith(f"{effective}.") for effective in _EFFECTIVE_KEYS):
            raise InputError(
                f"`{key}` has no effect in `hil`, which uses {', '.join(_EFFECTIVE_KEYS)}"
            )


def build_policy_scenario(
    trained_scenario: Scenario, scenario: Scenario, guard_limits: GuardConfig | None
) -> Scenario:
    """Return `trained_scenario` with the one room, the evader and the episodes of `scenario`."""
    # Overrides would merge key by key, and keep the optional keys that `scenario` leaves unset.
    sections = {name: getattr(scenario, name) for name in _TASK_SECTIONS}
    guard = select_stricter_limits(trained_scenario.guard, guard_limits or trained_scenario.guard)
    overrides = {"guard": guard.model_dump(), "random_rooms": None}
    return load_scenario(trained_scenario.model_copy(update=sections), overrides)


def run_hil(
    policy: Policy,
    output_directory: Path,
    scenario: Scenario | None = None,
    episodes: int = 10,
    seed: int = 0,
    min_capture: float = 0.6,
    faults: Iterable[str] = (),
    on_status: Callable[[FlightSession], None] | None = None,
    ros: bool = False,
    guard_limits: GuardConfig | None = None,
) -> dict[str, Any]:
    """Write the log, report and result, and return what `pursuit hil --json` prints.

    The room, evader and episode rules of `scenario` apply to the whole flight. Its airframe and
    delay apply only to the emulator, and are unknown to the policy and the guard. With
    `random_rooms`, it flies in the default room. `guard_limits`, those of a room file, apply where
    they are stricter than the policy's. If `scenario.is_pair`, two drones share one emulated radio.
    In the follow task, `min_capture` is the lowest follow fraction that passes.
    With `ros`, the ROS 2 graph flies and prints its own progress, so `on_status` is not called.
    """
    scenario = scenario or policy.scenario
    require_flyable(policy.scenario, tracked_evader=False)
    _require_equal_drone_count(policy.scenario, scenario)
    require_platform(scenario)
    require_empty_directory(output_directory)
    launcher = find_launcher() if ros else None
    _validate_arguments(episodes, seed, min_capture)
    policy_scenario = build_policy_scenario(policy.scenario, scenario, guard_limits)
    require_flyable(policy_scenario, tracked_evader=False)
    require_telemetry_range(policy_scenario.room)
    emulator_scenario = policy_scenario.model_copy(
        update={name: getattr(scenario, name) for name in _VEHICLE_SECTIONS}
    )
    log_path, memory_monitor = output_directory / schema.FILE_NAME, _MemoryMonitor()

    def on_flight_status() -> None:
        memory_monitor.sample_processes(lambda: [psutil.Process()])
        if on_status:
            on_status(session)

    def on_ros_poll(launch_process: psutil.Process) -> None:
        memory_monitor.sample_processes(launch_process.children)

    roles = schema.ROLES if policy_scenario.is_pair else schema.ROLES[:1]
    faults = [*(f"{role}:delay={get_radio_delay(scenario)}" for role in roles), *faults]
    with emulator_process(emulator_scenario, False, faults) as emulator:
        if launcher:
            summary, results, latencies = run_ros_flight(
                launcher,
                policy,
                policy_scenario,
                emulator.uri,
                emulator.evader_uri,
                episodes,
                seed,
                log_path,
                on_ros_poll,
            )
        else:
            with FlightSession(
                policy,
                emulator.uri,
                None,
                "emulator",
                DRONE_BODY,
                EVADER_BODY if emulator.evader_uri else None,
                seed=seed,
                scenario=policy_scenario,
                evader_uri=emulator.evader_uri,
            ) as session:
                summary = session.run_flight(episodes, log_path, on_status=on_flight_status)
            results, latencies = session.episode_runner.results, list(session.log.latencies)
        truths = [emulator.truth()]
        if emulator.evader_uri:
            with closing(EmulatorClient(emulator.evader_uri)) as evader_client:
                truths.append(evader_client.truth())

    comparison = compare_with_offline(policy, policy_scenario, scenario, seed, results)
    metrics = comparison.summarise_metrics() | {"contacts": len(list_contacts(truths))}
    if policy_scenario.is_pair:
        metrics["min_separation_m"] = truths[0]["min_separation"]
    failures = [
        *_find_early_end(summary["failure"], results, episodes),
        *comparison.find_failures(min_capture),
        *find_contact_failures(truths),
    ]
    report_path = output_directory / "report.html"
    hil_result = {
        "passed": not failures,
        "failures": failures,
        "episodes": len(results),
        "drones": len(truths),
        **metrics,
        "latency_p99_ms": summary["latency_p99_ms"],
        "deadlines_missed": summary["deadlines_missed"],
        "seconds": memory_monitor.samples[-1][0],
        "memory_growth_mb": memory_monitor.growth_mb,
        "policy": str(policy.path),
        "scenario": scenario.name,
        "run_by": launcher.name if launcher else "one process",
        "report": str(report_path),
        "log": summary["log"],
    }
    from pursuit_deploy.hil.report import write_report  # matplotlib takes 0.5 s to import

    memory_samples = np.array(memory_monitor.samples)
    write_report(report_path, hil_result, comparison, latencies, memory_samples)
    result_path = output_directory / "result.json"
    result_path.write_text(json.dumps(hil_result, indent=2), encoding="utf-8")
    return hil_result


def _require_equal_drone_count(trained_scenario: Scenario, scenario: Scenario) -> None:
    if scenario.is_pair != trained_scenario.is_pair:
        trained, requested = (
            "a second drone" if entry.is_pair else "a virtual evader"
            for entry in (trained_scenario, scenario)
        )
        raise InputError(
            f"this policy was trained with {trained}, and `{scenario.name}` has {requested} "
            "(`evader.controlled`): use --room to change only the room"
        )


def _validate_arguments(episodes: int, seed: int, min_capture: float) -> None:
    get_evaluation_seed(seed)  # raises for a seed that is out of range
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes must be 1 to {MAX_EPISODES:,}, not {episodes:,}")
    if not 0 <= min_capture <= 1:
        raise InputError(f"--min-capture and --min-follow must be 0 to 1, not {min_capture:g}")


def _find_early_end(
    flight_failure: str | None, results: list[EpisodeResult], requested_episodes: int
) -> list[str]:
    if not flight_failure and len(results) >= requested_episodes:
        return []
    cause = flight_failure or "it was interrupted"
    return [f"the flight ended after {len(results)} of {requested_episodes} episodes: {cause}"]
