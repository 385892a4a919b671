"""Identify a mismatched emulated drone from a flight log, fine-tune for it, and compare.

    python benchmarks/close_the_loop.py RUN --out loop --minutes 2

Relative to RUN's scenario, the drone has 15% more mass, 40% more motor lag and 60 ms more
round-trip delay. Only the emulator receives these values. Unrecognised options are passed to the
fine-tuning run of `pursuit train`.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from pursuit_deploy.evaluation.metrics import compute_capture_rate, count_outcomes
from pursuit_deploy.flight.session import FlightSession
from pursuit_deploy.hil.offline import get_radio_delay, simulate_episodes
from pursuit_deploy.identification.scenario_file import get_max_thrust_to_weight
from pursuit_deploy.policy import Policy
from pursuit_hardware.emulator.client import emulator_process
from pursuit_sim import load_scenario

EXTRA_ONE_WAY_DELAY = 0.03  # s
OFFLINE_EPISODE_COUNT = 1000


def run_pursuit_json(*arguments):
    """Return the command's JSON output, or its last line of stderr under the key "error"."""
    command = [sys.executable, "-m", "pursuit_cli", *map(str, arguments), "--json"]
    process = subprocess.run(command, capture_output=True, text=True)
    if not process.stdout:
        return {"error": process.stderr.splitlines()[-1]}
    return json.loads(process.stdout)


def build_mismatched_scenario(policy_scenario):
    mean_delay = sum(policy_scenario.randomisation.delay) / 2
    delay_factor = 1 + EXTRA_ONE_WAY_DELAY / get_radio_delay(policy_scenario)
    overrides = {
        "airframe.mass": 1.15 * policy_scenario.airframe.mass,
        "airframe.motor_lag": 1.4 * policy_scenario.airframe.motor_lag,
        "randomisation.delay": mean_delay * delay_factor,
    }
    return load_scenario(policy_scenario, overrides)


def run_identification_flight(policy, emulator_scenario, log_path):
    faults = [f"delay={get_radio_delay(emulator_scenario)}"]
    with (
        emulator_process(emulator_scenario, False, faults) as emulator,
        FlightSession(policy, emulator.uri, None, "emulator", "cf", identify=True) as session,
    ):
        if failure := session.run_flight(0, log_path)["failure"]:
            sys.exit(failure)


def print_identification_errors(parameters, emulator_scenario):
    for name, true_value in (
        ("thrust_to_weight", get_max_thrust_to_weight(emulator_scenario.airframe)),
        ("motor_lag", emulator_scenario.airframe.motor_lag),
        ("delay", 2 * get_radio_delay(emulator_scenario)),
    ):
        value = parameters[name]["value"]
        error = value / true_value - 1
        print(f"{name}: {value:.4f}, true value {true_value:.4f} ({error:+.1%})", flush=True)


def print_capture_rates(name, run_directory, emulator_scenario, options):
    """Evaluate a run in `emulator_scenario`, offline and with hardware in the loop."""
    (scenario_path := options.out / f"{name}.yaml").write_text(emulator_scenario.to_yaml())
    hil_options = ("--episodes", options.episodes, "--out", options.out / name, "--min-capture", 0)
    hil = run_pursuit_json("hil", run_directory, "--scenario", scenario_path, *hil_options)
    hil_summary = hil.get("error") or f"{hil['capture_rate'] or 0:.1%} of {hil['episodes']}"
    episode_indices = list(range(OFFLINE_EPISODE_COUNT))
    policy = Policy(run_directory)
    records = simulate_episodes(policy, policy.scenario, emulator_scenario, 0, episode_indices)
    offline_rate = compute_capture_rate(count_outcomes(records.outcomes))
    summary = f"{name}: offline {offline_rate:.1%}; HIL {hil_summary}"
    print(summary, *hil.get("failures", ()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--episodes", type=int, default=25, help="episodes per HIL flight")
    options, train_options = parser.parse_known_args()

    policy = Policy(options.run)
    emulator_scenario = build_mismatched_scenario(policy.scenario)
    log_path = options.out / "identify.mcap"
    run_identification_flight(policy, emulator_scenario, log_path)

    start_time = time.monotonic()
    identification = run_pursuit_json("log", "identify", log_path)
    print(f"identified in {time.monotonic() - start_time:.1f} s")
    print_identification_errors(identification["parameters"], emulator_scenario)

    tuned_directory = options.out / "tuned"
    run_options = ("--from", options.run, "--out", tuned_directory, *train_options)
    training = run_pursuit_json("train", identification["scenario"], *run_options)
    print(training.get("error") or f"fine-tuned for {training['steps']:,} steps", flush=True)
    print_capture_rates("nominal", options.run, policy.scenario, options)
    print_capture_rates("before", options.run, emulator_scenario, options)
    print_capture_rates("after", tuned_directory, emulator_scenario, options)


if __name__ == "__main__":
    main()
