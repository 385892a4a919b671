"""Trains a run, exports its policy and loads its actor."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from pursuit_sim.utils.errors import InputError, RunError
from pursuit_sim.utils.signals import capture_signals
from pursuit_training.artifacts import checkpoints
from pursuit_training.artifacts.checkpoints import TrainingTotals
from pursuit_training.artifacts.export import export_policy
from pursuit_training.artifacts.plugin_checks import check_plugins
from pursuit_training.artifacts.policy_protection import require_replaceable
from pursuit_training.artifacts.run_directory import RunDirectory, RunSettings, lock_directory
from pursuit_training.distributed.launcher import start_workers
from pursuit_training.distributed.resources import Compute, choose_compute
from pursuit_training.distributed.worker_process import Process
from pursuit_training.fine_tuning.inheritance import inherit_from_parent
from pursuit_training.fine_tuning.parent import read_parent
from pursuit_training.learning.algorithms.base import has_trained
from pursuit_training.learning.networks.actor import Actor
from pursuit_training.learning.plugin_loader import require_subclass
from pursuit_training.plan import require_usable
from pursuit_training.plugins import Encoder
from pursuit_training.task.agent_factory import build_actor, build_agent
from pursuit_training.task.deterministic_actor import DeterministicActor
from pursuit_training.task.plugin_encoder import PluginEncoder, load_encoder_class
from pursuit_training.training_loop import MetricsCallback, Status, TrainingLoop

CHECKPOINT_SECONDS = 15.0


def train(
    settings: RunSettings,
    out: str | Path,
    resume: bool = False,
    on_status: Callable[[Status], None] | None = None,
    compute: Compute | None = None,
    prestarted_worker: Process | None = None,
    *,
    on_metrics: MetricsCallback | None = None,
) -> dict[str, Any]:
    """Train until the budget is spent or a signal arrives, then save and export.

    Return what `pursuit train --json` prints. To resume, `settings` must equal the stored settings
    apart from the budget. `compute` comes from `choose_compute`, and `prestarted_worker` from
    `start_worker_process`. Every plug-in that the recipe names is imported.

    `on_metrics(steps, metrics)` is called in this process after each update, with the TensorBoard
    scalars by tag. If it raises, the run stops, saves and exports before the exception propagates.
    """
    scenario, recipe = settings.scenario, settings.recipe
    directory, compute = RunDirectory(out), compute or choose_compute(recipe.learner)
    require_usable(directory, settings, resume)
    _require_no_lost_checkpoints(directory)
    with start_workers(scenario, recipe, settings.seed, compute, prestarted_worker) as connect:
        check_plugins(scenario, recipe)
        torch.manual_seed(settings.seed)
        agent = build_agent(scenario, recipe, compute.get_device(0))
        loop = TrainingLoop(
            agent, settings.budget, directory, CHECKPOINT_SECONDS, on_status, on_metrics
        )
        if settings.started_from and not checkpoints.list_checkpoints(directory):
            inherit_from_parent(agent, read_parent(settings.started_from), settings)
        with lock_directory(directory.path), capture_signals() as signals:
            require_usable(directory, settings, resume)  # another run may have started since
            if checkpoints.list_checkpoints(directory):
                loop.restore_checkpoint()
                require_replaceable(directory.policy_file, directory, agent.steps)
            directory.write_settings(settings)
            loop.run_training(connect, lambda: bool(signals))
            status = loop.get_status()
            if is_trained := has_trained(agent.state_dict()):
                totals = TrainingTotals(status.steps, status.seconds, agent.inherited_steps)
                _export_actor(agent.policy.cpu(), settings, totals, directory.policy_file)
            if loop.callback_error is not None:
                raise loop.callback_error
            if not is_trained:
                cause = "a signal arrived" if signals else "the budget ran out"
                raise RunError(
                    f"{cause} before the first update was complete, so there is no policy. To "
                    f"continue: pursuit train --resume --out {directory.path}"
                    + ("" if signals else ", with a larger --minutes or --steps")
                )
    return {
        "steps": status.steps,
        "seconds": status.seconds,
        "steps_per_second": status.steps_per_second,
        "training_capture_rate": status.capture_rate,
        "training_follow_fraction": status.follow_fraction,
        "training_intervention_rate": status.intervention_rate,
        "interrupted": status.progress < 1,
        "run": str(directory.path),
        "policy": str(directory.policy_file),
        **vars(compute),
    }


def export_run(
    run: str | Path, out: str | Path | None = None, encoder: type[Encoder] | str | None = None
) -> dict[str, Any]:
    """Export a run's newest checkpoint to `out`, by default the run's policy file.

    `encoder` is as for `load_actor`.
    """
    directory = RunDirectory(run)
    path = directory.policy_file if out is None else Path(out).expanduser()
    if path.suffix != ".onnx":
        raise InputError(f"cannot write {path}: the name must end in .onnx")
    settings = directory.read_settings()
    actor, totals = _restore_actor(directory, settings, encoder)
    require_replaceable(path, directory, totals.steps)
    difference = _export_actor(actor, settings, totals, path)
    return {"policy": str(path), "steps": totals.steps, "largest_difference": difference}


def load_actor(
    run_directory: str | Path, encoder: type[Encoder] | str | None = None
) -> DeterministicActor:
    """Return the actor of a run's newest checkpoint, on the CPU and in evaluation mode.

    Nothing that the run's files name is imported. For a run with a plug-in encoder, `encoder` must
    therefore be its class, or the module.Class to import.
    """
    directory = RunDirectory(run_directory)
    return DeterministicActor(_restore_actor(directory, directory.read_settings(), encoder)[0])


def _require_no_lost_checkpoints(directory: RunDirectory) -> None:
    # A run that was killed before its first checkpoint has neither a policy nor curves.
    if not checkpoints.list_checkpoints(directory) and (
        directory.policy_file.exists() or directory.curves_directory.exists()
    ):
        raise InputError(
            f"cannot resume {directory.path}: it holds no checkpoint, so training would start from "
            "random weights. Restore its checkpoints, or train a new run in another --out"
        )


def _restore_actor(
    directory: RunDirectory, settings: RunSettings, encoder: type[Encoder] | str | None
) -> tuple[Actor, TrainingTotals]:
    """Return the newest checkpoint's actor, and its steps and seconds of training."""
    network = settings.recipe.network
    if network.has_plugin_encoder and encoder is None:
        raise InputError(
            f"{directory.path} has the plug-in encoder {network.encoder}, and only training "
            "imports code that a run names. If you trust that module, give --encoder "
            f"{network.encoder} or, in Python, pass the class as `encoder`"
        )
    if encoder is not None and not network.has_plugin_encoder:
        raise InputError(
            f"{directory.path} has the built-in encoder {network.encoder}: omit `encoder`"
        )
    with torch.random.fork_rng(devices=[]):  # the initial weights are discarded
        plugin = None if encoder is None else PluginEncoder(_resolve_encoder_class(encoder))
        actor = build_actor(settings.scenario, settings.recipe, encoder=plugin)
    totals = checkpoints.load_trained(
        directory, lambda state: actor.load_state_dict(state["policy"])
    )
    return actor, totals


def _resolve_encoder_class(encoder: type[Encoder] | str) -> type[Encoder]:
    if isinstance(encoder, str):
        return load_encoder_class(encoder)
    return require_subclass(encoder, Encoder, "`encoder`")  # type: ignore[type-abstract]


def _export_actor(actor: Actor, settings: RunSettings, totals: TrainingTotals, path: Path) -> float:
    metadata = settings.model_dump(mode="json", exclude={"format", "scenario"})
    metadata |= {
        "started_from": settings.parent_name,
        "log_std": actor.get_parameter("log_std").tolist(),
    }
    metadata |= totals._asdict()
    return export_policy(actor, settings.scenario, metadata, path)
