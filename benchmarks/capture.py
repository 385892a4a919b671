"""Measure the score against training time: train each seed from scratch, then evaluate it.

    python benchmarks/capture.py wall --seconds 30 --seeds 0 1 2 3 4

The score is the capture rate or, in a follow scenario, the follow fraction.
Unrecognised options are passed to `pursuit train`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time

from pursuit_deploy.evaluation.metrics import get_score_key


def run_pursuit_json(*arguments):
    command = [sys.executable, "-m", "pursuit_cli", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command))


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("scenario")
    budget_group = parser.add_mutually_exclusive_group(required=True)
    budget_group.add_argument("--seconds", type=float)
    budget_group.add_argument("--steps", type=int)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    options, train_options = parser.parse_known_args()

    budget = ("--steps", options.steps) if options.steps else ("--minutes", options.seconds / 60)
    scores = []
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as run_directory:
            start_time = time.perf_counter()
            run_options = ("--seed", seed, "--out", run_directory, *train_options)
            training = run_pursuit_json("train", options.scenario, *budget, *run_options)
            overhead_seconds = time.perf_counter() - start_time - training["seconds"]
            evaluation = run_pursuit_json("eval", run_directory)
        score_key = get_score_key(evaluation["task"])
        scores.append(evaluation[score_key])
        min_score = min(group[score_key] or 0 for group in evaluation["by_evader"].values())
        summary = (
            f"{training['steps']:,} steps, {score_key.replace('_', ' ')} {scores[-1]:.1%} "
            f"(worst evader {min_score:.1%}), interventions in "
            f"{evaluation['intervention_rate']:.1%}, {evaluation['contacts']} contacts"
        )
        print(f"seed {seed}: {summary}; start-up and export {overhead_seconds:.1f} s", flush=True)
    print(f"median: {statistics.median(scores):.1%}")


if __name__ == "__main__":
    main()
