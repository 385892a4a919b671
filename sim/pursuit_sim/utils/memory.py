"""Refuses a job that would not fit in memory."""

from pathlib import Path

import psutil

from pursuit_sim.utils.errors import InputError

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    """Refuse `job` at once, instead of letting the operating system kill it later."""
    available = psutil.virtual_memory().available
    # psutil reports the host's memory, even inside a container.
    if _CGROUP_LIMIT.exists() and (limit := _CGROUP_LIMIT.read_text().strip()).isdigit():
        available = min(available, int(limit))
    if needed_bytes > available:
        raise InputError(
            f"{job} would need {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is free: {remedy}"
        )
