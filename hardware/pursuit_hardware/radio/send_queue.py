"""A rate-limited send queue with a worker thread, because a cflib call can block indefinitely."""

import functools
import math
import threading
import time
from collections.abc import Callable

MAX_PACKETS_PER_SECOND = 300  # a radio carries about 500, including cflib's pings
_MAX_BURST_PACKETS = 6


class RateLimiter:
    """Admits at most `rate_hz` events a second on average, and tolerates one period of jitter."""

    def __init__(self, rate_hz: float) -> None:
        self._period, self._next_time = 1 / rate_hz, -math.inf

    def admit_event(self, now: float) -> bool:
        if now < self._next_time:
            return False
        self._next_time = max(self._next_time, now - self._period) + self._period
        return True


class SendQueue:
    """Holds one pending packet of each type. A newer one replaces it, so none becomes stale."""

    def __init__(self) -> None:
        self._pending: dict[str, Callable[[], object]] = {}  # in FIFO order, so no type starves
        self._condition = threading.Condition()
        self._closed = threading.Event()
        self.error: Exception | None = None
        threading.Thread(target=self._run_worker, name="link-sender", daemon=True).start()

    def put_packet(self, packet_type: str, send: Callable[[], object]) -> None:
        """Schedule `send` on the worker thread, without blocking."""
        with self._condition:
            self._pending[packet_type] = send
            self._condition.notify()

    def put_periodically(
        self, packet_type: str, send: Callable[[float], object], period_seconds: float
    ) -> None:
        """Queue a packet in every period. `send` receives the time at which it was queued."""

        def run_timer() -> None:
            while not self._closed.wait(period_seconds):
                self.put_packet(packet_type, functools.partial(send, time.monotonic()))

        threading.Thread(target=run_timer, name=f"link-{packet_type}", daemon=True).start()

    def close(self) -> None:
        with self._condition:
            self._closed.set()
            self._condition.notify()

    def _run_worker(self) -> None:
        interval, busy_until = 1 / MAX_PACKETS_PER_SECOND, 0.0
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._closed.is_set() or self._pending)
                if self._closed.is_set():
                    return
                send = self._pending.pop(next(iter(self._pending)))
            try:
                send()
            except Exception as error:  # packets of the other types must still be sent
                self.error = error
            now = time.monotonic()
            busy_until = max(busy_until, now) + interval
            if (excess_seconds := busy_until - now - _MAX_BURST_PACKETS * interval) > 0:
                time.sleep(excess_seconds)
