"""The terminal during a flight: the status line, and the keys for landing and motor stop."""

import math
import os
import select
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pursuit_cli.output import log_message, show_progress
from pursuit_deploy.flight.session import FlightSession


def _format_status(session: FlightSession) -> str:
    positions = [vehicle.link.state.position for vehicle in session.vehicles]
    if session.config.is_pair:
        location = f"{math.dist(*positions):.2f} m apart"
    else:
        location = " ".join(f"{value:+.2f}" for value in positions[0]) + " m"
    volts = " ".join(f"{vehicle.link.health.battery_volts:.2f} V" for vehicle in session.vehicles)
    phase = "guard braking" if session.episode_runner.is_braking else session.fleet.phase
    return f"{phase:<16} {location}  {volts}"


@contextmanager
def show_flight_status(episode_count: int) -> Iterator[Callable[[FlightSession], None]]:
    """Yield a callback that updates the status line and prints each completed episode."""
    reported_count = 0

    def update_status(session: FlightSession) -> None:
        nonlocal reported_count
        for result in session.episode_runner.results[reported_count:]:
            reported_count += 1
            log_message(f"{reported_count}/{episode_count}  {result}")
        update_progress(reported_count / max(episode_count, 1), _format_status(session))

    with show_progress("preflight") as update_progress:
        yield update_status


@contextmanager
def listen_for_keys(session: FlightSession) -> Iterator[None]:
    """Read keys in a separate thread, so that they work even while terminal output is blocked."""
    if not sys.stdin.isatty():
        log_message(
            "Standard input is not a terminal, so keys are disabled: SIGINT or SIGTERM lands."
        )
        yield
        return
    stdin_fd, stop_event = sys.stdin.fileno(), threading.Event()

    def read_keys() -> None:
        with suppress(OSError):  # the terminal was closed, and SIGHUP lands the drone
            while not stop_event.is_set():
                if select.select([stdin_fd], [], [], 0.1)[0]:
                    keys = os.read(stdin_fd, 64).lower()
                    if b" " in keys:
                        session.stop_motors()
                    elif b"l" in keys or not keys:
                        session.land()
                        stop_event.wait(0 if keys else None)

    log_message(
        "L lands both drones. SPACE stops all motors, and both drones fall."
        if session.config.is_pair
        else "L lands. SPACE stops the motors, and the drone falls."
    )
    terminal_settings = termios.tcgetattr(stdin_fd)
    tty.setcbreak(stdin_fd)
    threading.Thread(target=read_keys, name="keys", daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
        with suppress(termios.error):
            termios.tcsetattr(stdin_fd, termios.TCSAFLUSH, terminal_settings)
