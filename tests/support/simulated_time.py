"""Runs multithreaded code, such as a whole flight through cflib, in simulated time.

Inside `simulate_time`, the calling thread and all threads that it starts run one at a time, each
until it blocks. The clock then jumps to the next timeout. Computation takes no simulated time, so
results do not depend on the machine's load, and say nothing about latency.
"""

import _thread
import heapq
import itertools
import os
import socket
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress

import pytest

from pursuit_hardware.emulator.client import EmulatorClient
from pursuit_hardware.emulator.faults import parse_fault
from pursuit_hardware.emulator.server import EmulatorServer
from pursuit_hardware.emulator.world import EmulatedWorld

_MAX_SECONDS = 300.0  # simulated; a test that takes longer has hung
_CLOCK_READ_SECONDS = 1e-7  # makes the clock strictly monotonic
_FIRST_PORT = 40_000
# These modules bind `time.monotonic` and `threading.Lock` on import.
_CLOCK_NAMES = ("time.monotonic", "threading._time", "queue.time")
_LOCK_NAMES = ("threading._allocate_lock", "cflib.crazyflie.Lock", "cflib.crazyflie.param.Lock")
_real_monotonic, _real_sleep = time.monotonic, time.sleep
_real_start, _real_join = threading.Thread.start, threading.Thread.join


class _TaskCancelled(BaseException):
    """Unwinds a thread that is still blocked when the simulation ends."""


class _Task:
    """A scheduled thread. It runs only after its `baton` lock has been released."""

    def __init__(self):
        self.baton = _thread.allocate_lock()
        self.baton.acquire()
        self.wakeup_count = 0  # an event that was queued at a lower count is obsolete
        self.is_finished = False
        self.joiners = []


class _Scheduler:
    """Other threads, such as those of pytest-xdist, keep the real clock and real locks."""

    def __init__(self):
        self._now = _real_monotonic()
        self._deadline, self._is_closed = self._now + _MAX_SECONDS, False
        self._events, self._sequence = [], itertools.count()
        self._local, self._tasks = threading.local(), {}
        self._local.task = self._main_task = _Task()

    @property
    def current_task(self):
        return getattr(self._local, "task", None)

    def read_clock(self):
        if not self.current_task:
            return _real_monotonic()
        self._now += _CLOCK_READ_SECONDS
        return self._now

    def sleep(self, seconds):
        return self.suspend_task(seconds) if self.current_task else _real_sleep(seconds)

    def create_lock(self):
        return _SimulatedLock(self) if self.current_task else _thread.allocate_lock()

    def schedule_task(self, task, delay=0.0):
        event = self._now + delay, next(self._sequence), task, task.wakeup_count
        heapq.heappush(self._events, event)

    def suspend_task(self, timeout=None):
        """Run other tasks until this one is scheduled, or for `timeout` seconds."""
        task = self.current_task
        if not self._is_closed:
            if timeout is not None:
                self.schedule_task(task, timeout)
            self._resume_next_task()
            task.baton.acquire()
        if self._is_closed:
            raise _TaskCancelled
        if task is self._main_task and self._now >= self._deadline:
            raise TimeoutError(f"the test did not finish in {_MAX_SECONDS} simulated seconds")

    def wait_for(self, predicate, waiters, timeout=None):
        """Return whether `predicate` became true. Its writer must schedule the `waiters`."""
        deadline = None if timeout is None else self._now + timeout
        while not predicate():
            if deadline is not None and self._now >= deadline:
                return False
            waiters.append(task := self.current_task)
            try:
                self.suspend_task(None if deadline is None else deadline - self._now + 1e-9)
            finally:
                waiters.remove(task)
        return True

    def notify_all(self, waiters):
        for task in waiters:
            self.schedule_task(task)

    def _resume_next_task(self):
        while self._events and self._events[0][0] < self._deadline:
            due_at, _, task, wakeup_count = heapq.heappop(self._events)
            if wakeup_count == task.wakeup_count:
                break
        else:
            due_at, task = self._deadline, self._main_task
        self._now = max(self._now, due_at)
        task.wakeup_count += 1
        task.baton.release()

    def start_thread(self, thread):
        if not (parent := self.current_task):
            return _real_start(thread)
        self._tasks[thread] = task = _Task()
        run = thread.run

        def run_task():
            self._local.task = task
            task.baton.acquire()
            try:
                with suppress(_TaskCancelled):
                    if not self._is_closed:
                        run()
            finally:
                self._local.task, task.is_finished = None, True
                if not self._is_closed:
                    self.notify_all(task.joiners)
                    self._resume_next_task()

        thread.run = run_task
        self._local.task = None  # `start` waits for the new thread in real time
        try:
            _real_start(thread)
        finally:
            self._local.task = parent
        return self.schedule_task(task)

    def join_thread(self, thread, timeout=None):
        if not (self.current_task and (task := self._tasks.get(thread))):
            _real_join(thread, timeout)
        elif self.wait_for(lambda: task.is_finished, task.joiners, timeout):
            _real_join(thread)

    def close(self):
        self._is_closed, self._local.task = True, None
        for thread, task in list(self._tasks.items()):
            if not task.is_finished:
                task.baton.release()
                _real_join(thread)


class _SimulatedLock:
    """`Condition` blocks on this lock, and so do `Event`, `Queue`, `Semaphore` and `Timer`."""

    def __init__(self, scheduler):
        self._scheduler, self._is_locked, self._waiters = scheduler, False, []

    def acquire(self, blocking=True, timeout=-1):
        timeout = 0 if not blocking else None if timeout < 0 else timeout
        is_acquired = self._scheduler.wait_for(lambda: not self._is_locked, self._waiters, timeout)
        self._is_locked = True
        return is_acquired

    def release(self, *_):
        if not self._is_locked:
            raise RuntimeError("release unlocked lock")
        self._is_locked = False
        self._scheduler.notify_all(self._waiters)

    __enter__, __exit__ = acquire, release


class _SimulatedSocket:
    """A loopback UDP socket in memory. `sockets_by_port` holds those of one simulation."""

    def __init__(self, scheduler, sockets_by_port):
        self._scheduler, self._sockets_by_port = scheduler, sockets_by_port
        self._datagrams, self._waiters = deque(), []
        self._timeout, self._peer, self._is_closed = None, None, False
        self.bind(("127.0.0.1", 0))

    def bind(self, address):
        self._port = address[1] or max(self._sockets_by_port, default=_FIRST_PORT) + 2
        self._sockets_by_port[self._port] = self

    def getsockname(self):
        return "127.0.0.1", self._port

    def connect(self, address):
        self._peer = address

    def settimeout(self, timeout):
        self._timeout = timeout

    def setblocking(self, is_blocking):
        self._timeout = None if is_blocking else 0

    def send(self, datagram):
        self.sendto(datagram, self._peer)

    def sendto(self, datagram, address):
        receiver = self._sockets_by_port[address[1]]
        receiver._datagrams.append((datagram, self.getsockname()))
        self._scheduler.notify_all(receiver._waiters)

    def recv(self, size):
        return self.recvfrom(size)[0]

    def recvfrom(self, size):
        self._scheduler.wait_for(lambda: self._datagrams, self._waiters, self._timeout)
        if self._is_closed:
            raise OSError("the socket is closed")
        if not self._datagrams:
            raise TimeoutError if self._timeout else BlockingIOError
        datagram, sender = self._datagrams.popleft()
        return datagram[:size], sender

    def close(self, *_):
        self._is_closed = True

    def __enter__(self):
        return self

    __exit__ = close


@contextmanager
def _pin_to_one_cpu():
    """Thread switches are then cheaper, which nearly halves the CPU time of a flight."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cpus = sorted(os.sched_getaffinity(0))
    worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", f"gw{os.getpid()}")[2:])
    os.sched_setaffinity(0, [cpus[worker_index % len(cpus)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)


@contextmanager
def simulate_time():
    """Replace the clock, blocking calls and sockets. Subprocesses cannot take part."""
    scheduler, sockets_by_port = _Scheduler(), {}
    with _pin_to_one_cpu(), pytest.MonkeyPatch.context() as patch:
        for name in _CLOCK_NAMES:
            patch.setattr(name, scheduler.read_clock)
        for name in _LOCK_NAMES:
            patch.setattr(name, scheduler.create_lock)
        patch.setattr(time, "sleep", scheduler.sleep)
        patch.setattr(threading.Thread, "start", lambda thread: scheduler.start_thread(thread))
        patch.setattr(threading.Thread, "join", lambda *a, **k: scheduler.join_thread(*a, **k))
        patch.setattr(socket, "socket", lambda *_: _SimulatedSocket(scheduler, sockets_by_port))
        try:
            yield
        finally:
            scheduler.close()


@contextmanager
def emulator_thread(scenario, lighthouse=True, faults=(), **options):
    """The counterpart of `emulator_process` inside `simulate_time`. The client has `world`."""
    faults = [parse_fault(fault) for fault in faults]
    world = EmulatedWorld(scenario, lighthouse, faults, lambda message: None, **options)
    server = EmulatorServer(world, 0)
    client, is_stopped = EmulatorClient(server.uri, server.evader_uri), threading.Event()
    client.world = world
    thread = threading.Thread(target=server.serve_while, args=(lambda: not is_stopped.is_set(),))
    thread.start()
    try:
        yield client
    finally:
        is_stopped.set()
        thread.join()
