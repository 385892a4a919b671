"""Child processes for tests, with captured stderr, socket listing and crash detection."""

import os
import signal
import subprocess
import threading
from contextlib import suppress

import psutil

from helpers import wait_until

_CRASH_MARKERS = ("Traceback", "Fatal Python error", "a fault in Pursuit")


class Process(subprocess.Popen):
    """Runs in a new session. `errors` holds the stderr output of it and its descendants."""

    def __init__(self, command, **options):
        super().__init__(
            command, stderr=subprocess.PIPE, text=True, start_new_session=True, **options
        )
        self.errors = ""
        self._reader = threading.Thread(target=self._read_errors, daemon=True)
        self._reader.start()

    def _read_errors(self):
        for line in self.stderr:
            self.errors += line

    def wait_until(self, condition, timeout=90):
        """Wait for `condition`, and fail if the process exits first."""
        wait_until(lambda: self.poll() is not None or condition(), timeout)
        assert self.poll() is None, f"early exit with code {self.returncode}:\n{self.errors}"

    def wait_for_exit(self, timeout=20):
        """Return the exit code, after the descendants have exited too."""
        self._reader.join(timeout)
        assert not self._reader.is_alive(), f"still running after {timeout} s:\n{self.errors}"
        return self.wait(timeout)

    def kill_group(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)

    def assert_no_crash(self):
        assert not any(marker in self.errors for marker in _CRASH_MARKERS), self.errors

    def list_bound_addresses(self):
        """Return the local addresses of IP sockets by process name, including descendants."""
        root, addresses = psutil.Process(self.pid), {}
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                for connection in process.net_connections("inet"):
                    addresses.setdefault(process.name(), set()).add(connection.laddr.ip)
        return addresses
