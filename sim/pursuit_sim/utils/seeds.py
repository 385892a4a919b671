"""Maps a user's seed to the simulator's 64 bits, so that evaluation and training never overlap."""

from pursuit_sim.utils.errors import InputError

MAX_SEED = 2**32 - 1


def _validate_seed(seed: int) -> int:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"the seed must be between 0 and {MAX_SEED:,}, not {seed}")
    return seed


def get_training_seed(seed: int, rollouts_done: int = 0, worker: int = 0) -> int:
    """Each worker gets different episodes, and a resumed run does not repeat its first ones."""
    return _validate_seed(seed) | (rollouts_done % 2**23) << 32 | worker << 55


def get_evaluation_seed(seed: int) -> int:
    return _validate_seed(seed) | 1 << 63
