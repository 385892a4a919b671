"""Checks that prevent replacing a trained policy file with an older or unrelated one."""

from pathlib import Path
from typing import Any

from pursuit_deploy.policy import Policy
from pursuit_sim.config.schema import validate_settings
from pursuit_sim.utils.errors import InputError
from pursuit_sim.utils.files import write_atomically
from pursuit_training.artifacts.run_directory import RunDirectory, RunSettings
from pursuit_training.recipe import Recipe


def require_replaceable(path: Path, run: RunDirectory, checkpoint_steps: int) -> None:
    """Require that `path` is absent, or an export of `run` at `checkpoint_steps` or earlier."""
    if not path.is_file():
        return
    is_default_path = path.resolve() == run.policy_file.resolve()
    remedy = f"move {path} away" if is_default_path else "give another --out"
    try:
        policy = Policy(path)
    except InputError:
        if is_default_path:  # a damaged policy, which an export repairs
            return
        raise InputError(f"{path} exists and is not a Pursuit policy: {remedy}") from None
    if not _is_export_of(policy, run.read_settings()):
        raise InputError(f"{path} is the policy of another run than {run.path}: {remedy}")
    if (policy_steps := _get_training(policy).get("steps", 0)) > checkpoint_steps:
        raise InputError(
            f"{path} was trained for {policy_steps:,} steps, and the newest checkpoint of "
            f"{run.path} for only {checkpoint_steps:,}: restore the newer checkpoint, or {remedy}"
        )


def back_up_policy(run: RunDirectory) -> None:
    """Copy the run's policy to `previous-policies`, since more training can make it worse."""
    try:
        policy = Policy(run.policy_file)
    except InputError:  # absent or damaged
        return
    backup_path = run.previous_policies / f"step-{_get_training(policy).get('steps', 0):012d}.onnx"
    if not backup_path.exists():
        with write_atomically(backup_path) as temporary_path:
            temporary_path.write_bytes(policy.content)


def _get_training(policy: Policy) -> dict[str, Any]:
    return policy.metadata.get("training", {})


def _is_export_of(policy: Policy, settings: RunSettings) -> bool:
    training = _get_training(policy)
    return (
        (training.get("seed"), training.get("started_from"))
        == (settings.seed, settings.parent_name)
        and policy.scenario == settings.scenario
        and validate_settings(Recipe, training.get("recipe"), f"{policy.path}: recipe")
        == settings.recipe
    )
