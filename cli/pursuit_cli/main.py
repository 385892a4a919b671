"""The entry point: registers the commands, and reports expected errors in one line."""

import atexit
import gc
import multiprocessing
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from pursuit_cli.commands import bench, emulate, evaluate, flight, hil, log, room, study, train

_EXTRA_BY_MODULE = dict.fromkeys(("torch", "skrl", "onnx", "tensorboard", "filelock"), "train") | {
    "motioncapture": "mocap",
    "numba_cuda": "cuda",
    "isaaclab": "isaaclab",
    "ray": "study",
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("train")(train.train_policy)
app.command("export")(train.export_checkpoint)
app.command("eval")(evaluate.evaluate_policies)
app.command("render")(evaluate.render_episodes)
app.command("emulate")(emulate.run_emulator)
app.add_typer(room.app, name="room")
app.command("check")(flight.run_preflight)
app.command("fly")(flight.run_flight)
app.command("hil")(hil.run_hil_test)
app.add_typer(log.app, name="log")
app.command("study")(study.run_study_grid)
app.command("bench")(bench.run_benchmarks)


def _print_version(requested: bool) -> None:
    if requested:
        print(f"pursuit {version('pursuit')}")
        raise typer.Exit


@app.callback()
def _accept_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train a quadrotor to follow another from camera frames."""


def _describe_error(error: Exception) -> tuple[str, int] | None:
    """Return the message and exit status of an expected error, or None if it indicates a bug."""
    from pursuit_sim.utils.errors import InputError, RunError

    if isinstance(error, InputError):
        return str(error), 2
    if isinstance(error, RunError):
        return str(error), 1
    if isinstance(error, OSError):
        return (f"{error.filename}: {error.strerror}" if error.filename else str(error)), 1
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRA_BY_MODULE.get(error.name or "")):
        remedy = f"in Pursuit's checkout, run: pip install '.[{extra}]'"
        remedy += ", under Python 3.12" if extra == "isaaclab" else ""
        return f"this command needs the `{extra}` extra ({error.name} is missing); {remedy}", 1
    return None


def _skip_final_collections() -> None:
    """Skip garbage collection at exit, unless Triton would report the objects as leaks.

    Torch's optimisers import Triton.
    """
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # Full garbage collections of library objects cost a quarter of a short run, half of it at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(_skip_final_collections)
    # With a fork server, Numba's lock needs a resource tracker, which reports a leak on SIGKILL.
    multiprocessing.set_start_method("spawn", force=True)
    try:
        app(prog_name="pursuit")
    except Exception as error:
        if (description := _describe_error(error)) is None:
            raise
        message, exit_status = description
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(exit_status)
