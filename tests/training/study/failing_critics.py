"""Critics that raise, for testing the retries of a study."""

import os
from pathlib import Path

from pursuit_training.learning.critics import ActorMemory


class Flaky(ActorMemory):
    """Raises in the first two constructions, counted across processes in $FAILURE_DIRECTORY."""

    def __init__(self, new_encoder, memory_size):
        super().__init__(new_encoder, memory_size)
        directory = Path(os.environ["FAILURE_DIRECTORY"])
        if (failure_count := len(list(directory.glob("failure-*")))) < 2:
            (directory / f"failure-{failure_count}").touch()
            raise OSError("transient failure")


class Broken(ActorMemory):
    def forward(self, sequences):
        raise ZeroDivisionError("<b>never</b>")  # the report must escape this markup
