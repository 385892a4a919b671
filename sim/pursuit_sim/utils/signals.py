"""Turns signals into requests, so that a job stops at a point of its own choosing."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def capture_signals(*others: signal.Signals) -> Iterator[list[int]]:
    """Yields a list that gains each SIGINT, SIGTERM, SIGHUP or other signal named."""
    received: list[int] = []
    handled_signals = [signal.SIGINT, signal.SIGTERM, *others]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        handled_signals.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        handled_signals = []
    previous = {
        s: signal.signal(s, lambda number, _: received.append(number)) for s in handled_signals
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
