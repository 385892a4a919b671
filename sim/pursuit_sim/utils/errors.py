"""Errors whose message is all that the user needs to see."""


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names the cause."""


class RunError(RuntimeError):
    """A job with valid input could not be finished. The message says what was kept."""
