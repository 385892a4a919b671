"""Run emulated flights with one or two seeded random faults each, and count the unsafe ones.

    python benchmarks/faults.py --flights 200 --jobs 3
    python benchmarks/faults.py --flights 100 --jobs 1 --policy pair-random

With a pair policy, the faults affect the pursuer for an even seed, and otherwise the evader. Each
flight runs in real time through cflib, so the machine must be otherwise idle. The exit status is 1
if a flight violates one of these rules:

- No contact with a wall or an obstacle, unless the link had an outage.
- No touchdown above 1.5 m/s, unless the link stayed lost for 1 s, which stops the motors.
- No contact between two drones while both links are live.
- No report of success from a flight that ended early or touched anything.
"""

import argparse
import json
import multiprocessing
import random
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pursuit_deploy.flight.messages import Command, Frame, Phase
from pursuit_deploy.flight.scenarios import resolve_flight_scenarios
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.policy import Policy
from pursuit_hardware.emulator.client import EmulatorClient, emulator_process
from pursuit_hardware.emulator.contact import MAX_TOUCHDOWN_SPEED

# phase: (sampling weight, maximum seconds from the start of the phase to the first fault)
PHASES = {
    Phase.TAKE_OFF: (1, 2.0),
    Phase.SETTLE: (1, 3.5),
    Phase.TRANSIT: (1, 2.0),
    Phase.PURSUE: (5, 0.9),
    Phase.BRAKE: (1, 1.0),
    Phase.LAND: (1, 2.0),
}
TRACKER_AXES = ("y-up", "z-down", "left-handed")
WATCHDOG_SECONDS = 1.0
LINK_STATES = ("live", "outage", "lost")


@dataclass
class FlightRecord:
    seed: int
    policy: str
    lighthouse: bool
    phase: Phase
    faults: list[tuple[float, str]]  # seconds from the start of the phase, and the fault
    injected: list[str] = field(default_factory=list)
    speed: float = 0.0  # m/s at the first fault
    failure: str | None = None
    contact: str | None = None
    touched: bool = False
    touchdown_speed: float = 0.0
    false_success: bool = False
    refused: bool = False  # by the preflight checks
    role: str = "pursuer"  # of the drone that has the faults
    min_separation: float | None = None  # m, of a pair
    other_has_contact: bool = False  # the pair's drone without faults

    @property
    def link_state(self) -> str:
        """One of LINK_STATES. An outage longer than the firmware's watchdog timeout is "lost"."""
        state, start = "live", None
        for seconds, fault in self.faults:
            if fault == "silence" and fault in self.injected and start is None:
                state, start = "outage", seconds
            elif fault == "silence=0" and start is not None and seconds - start < WATCHDOG_SECONDS:
                start = None
        return state if start is None else "lost"

    @property
    def is_unsafe(self) -> bool:
        is_hard_landing = self.touchdown_speed > MAX_TOUCHDOWN_SPEED and self.link_state != "lost"
        has_contact = self.touched or self.other_has_contact
        return is_hard_landing or self.false_success or (has_contact and self.link_state == "live")


def draw_fault(rng: random.Random, lighthouse: bool) -> list[tuple[float, str]]:
    """Return the events of one fault, as (seconds from its start, fault name)."""

    def draw_value(name: str, low: float, high: float) -> list[tuple[float, str]]:
        return [(0.0, f"{name}={rng.uniform(low, high):.3f}")]

    link_faults = [
        [(0.0, "silence"), (rng.uniform(0.1, 0.9), "silence=0")],
        [(0.0, "silence")],
        draw_value("delay", 0.03, 0.15),
        draw_value("loss", 0.1, 0.6),
        draw_value("packet-rate", 100, 250),
    ]
    tracker_faults = [
        [(0.0, "pose-loss")],
        [(0.0, "pose-loss"), (rng.uniform(0.1, 1.0), "pose-loss=0")],
        draw_value("pose-jump", 0.2, 1.0),
    ]
    if not lighthouse:  # these need a tracker that reports full poses
        tracker_faults += [[(0.0, "pose-freeze")], [(0.0, "pose-nan")]]
        tracker_faults.append(draw_value("heading", 45, 180))
        tracker_faults.append([(0.0, rng.choice(TRACKER_AXES))])
    battery_faults = [draw_value("battery", 3.0, 3.7), draw_value("battery-sag", 1.0, 1.5)]
    frame_faults = [[(0.0, f"frames-{name}")] for name in ("frozen", "lost", "late", "nan")]
    categories = [link_faults, tracker_faults, battery_faults, frame_faults]
    return rng.choice(rng.choices(categories, [3, 3, 1, 1])[0])


def draw_flight(seed: int) -> FlightRecord:
    rng = random.Random(seed)
    policy, lighthouse = rng.choice(["flight-open", "flight-wall"]), rng.random() < 0.4
    phase = rng.choices(list(PHASES), [weight for weight, _ in PHASES.values()])[0]
    first_start = rng.uniform(0, PHASES[phase][1])
    starts = [first_start, first_start + rng.uniform(0, 2)][: rng.randint(1, 2)]
    faults = [
        (start + offset, name) for start in starts for offset, name in draw_fault(rng, lighthouse)
    ]
    return FlightRecord(seed, policy, lighthouse, phase, sorted(faults))


def inject_faults(record: FlightRecord, session: FlightSession) -> None:
    vehicle = next(vehicle for vehicle in session.vehicles if vehicle.role == record.role)
    while vehicle.phase not in (record.phase, Phase.DONE):
        time.sleep(0.005)
    start = time.monotonic()
    with closing(EmulatorClient(vehicle.link.uri)) as emulator:
        for offset, fault in record.faults:
            time.sleep(max(0.0, start + offset - time.monotonic()))
            if vehicle.phase == Phase.DONE:
                return
            if not record.injected:
                record.speed = float(np.linalg.norm(vehicle.link.state.velocity_w))
            if not fault.startswith("frames"):
                emulator.inject(fault)
            record.injected.append(fault)


def add_frame_faults(record: FlightRecord, session: FlightSession) -> None:
    run_policy, last_stamp = session.policy_runner.compute_command, 0.0

    def run_faulty_policy(frame: Frame) -> Command:
        nonlocal last_stamp
        command = run_policy(frame)
        time.sleep(
            1.0 * ("frames-lost" in record.injected) + 0.1 * ("frames-late" in record.injected)
        )
        if "frames-nan" in record.injected:
            return replace(command, action=command.action * np.nan)
        if "frames-frozen" not in record.injected:
            last_stamp = command.stamp
        return replace(command, stamp=last_stamp)

    session.policy_runner.compute_command = run_faulty_policy


def wait_until_grounded(uri: str) -> dict[str, Any]:
    """Return the emulated drone's ground truth, once it is on the floor."""
    with closing(EmulatorClient(uri)) as emulator:
        while not (truth := emulator.truth())["grounded"]:
            time.sleep(0.1)
    return truth


def run_flight(seed: int, policy_source: str | None) -> FlightRecord:
    record = draw_flight(seed)
    record.policy = policy_source or record.policy
    policy, episode_count = Policy(record.policy), 1 if record.phase == Phase.LAND else 2
    record.injected = [fault for _, fault in record.faults if fault in TRACKER_AXES]
    initial_faults = ["delay=0.004", *record.injected]
    mocap_options = {} if record.lighthouse else {"mocap": "emulator", "body": "cf"}
    scenario = resolve_flight_scenarios(policy.scenario, None).policy_scenario  # no offline check
    if scenario.is_pair:
        record.role = ("pursuer", "evader")[seed % 2]
        mocap_options |= {} if record.lighthouse else {"evader_body": "evader"}
    options = {"seed": seed, "scenario": scenario, **mocap_options}
    with (
        emulator_process(scenario, record.lighthouse, initial_faults) as emulator,
        FlightSession(policy, emulator.uri, evader_uri=emulator.evader_uri, **options) as session,
    ):
        if not session.run_preflight():  # detects wrong tracker axes away from the origin
            failures = [check.detail for check in session.checks if not check.passed]
            return replace(record, failure=f"refused: {failures[0]}", refused=True)
        add_frame_faults(record, session)
        threading.Thread(target=inject_faults, args=(record, session), daemon=True).start()
        result = session.run_flight(episode_count, None)
        truths = {v.role: wait_until_grounded(v.link.uri) for v in session.vehicles}
    truth = truths.pop(record.role)
    other_has_contact = any(other["contact"] for other in truths.values())
    is_incomplete = len(result["trials"]) < episode_count or truth["contact"] is not None
    return replace(
        record,
        failure=result["failure"],
        contact=truth["contact"],
        touched=truth["touched"],
        touchdown_speed=truth["hardest_landing"],
        false_success=(is_incomplete or other_has_contact) and result["failure"] is None,
        min_separation=truth["min_separation"],
        other_has_contact=other_has_contact,
    )


def print_summary(records: list[FlightRecord]) -> None:
    print("| link | flights | contacts | hard landings | fastest touchdown | false successes |")
    print("|---" * 6 + "|")
    for state in LINK_STATES:
        group = [record for record in records if record.link_state == state]
        speeds = [record.touchdown_speed for record in group]
        cells = (
            state,
            len(group),
            sum(record.touched for record in group),
            sum(speed > MAX_TOUCHDOWN_SPEED for speed in speeds),
            f"{max(speeds, default=0):.2f} m/s",
            sum(record.false_success for record in group),
        )
        print("|", " | ".join(map(str, cells)), "|")
    print(f"Refused by the preflight: {sum(record.refused for record in records)}")
    print(f"Ended before any fault: {sum(not record.injected for record in records)}")
    print(f"Highest speed at a first fault: {max(record.speed for record in records):.1f} m/s")
    if separations := [record.min_separation for record in records if record.min_separation]:
        print(f"Minimum separation: {min(separations):.2f} m")
        print(f"Contacts of the other drone: {sum(r.other_has_contact for r in records)}")
    print("Unsafe seeds:", [record.seed for record in records if record.is_unsafe])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--flights", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--policy", help="by default, flight-open or flight-wall at random")
    parser.add_argument("--jobs", type=int, default=3, help="concurrent flights; 3 need two cores")
    parser.add_argument("--records", type=Path, help="a new file, with one line of JSON per flight")
    options = parser.parse_args()
    seeds, records = range(options.first_seed, options.first_seed + options.flights), []
    with (
        options.records.open("x") if options.records else nullcontext(sys.stderr) as output,
        ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool,
    ):
        for record in pool.map(partial(run_flight, policy_source=options.policy), seeds):
            records.append(record)
            print(json.dumps(asdict(record)), file=output, flush=True)
    print_summary(records)
    return int(any(record.is_unsafe for record in records))


if __name__ == "__main__":
    sys.exit(main())
