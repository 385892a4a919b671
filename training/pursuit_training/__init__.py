"""Training: recurrent PPO and TD3 on skrl, run directories and export. Needs the `train` extra."""

import os

import pursuit_sim  # noqa: F401  (before torch, for its OpenMP setting)

# If a launcher has set WORLD_SIZE, importing skrl requires NCCL and a GPU. Pursuit starts its
# workers itself, so the variable is hidden during the import.
_world_size = os.environ.pop("WORLD_SIZE", None)
try:
    import skrl  # noqa: F401
finally:
    if _world_size is not None:
        os.environ["WORLD_SIZE"] = _world_size
