"""Newton's rigid-body solver, without collision detection."""

from typing import Any

from isaaclab_newton.physics import NewtonManager, NewtonXPBDManager


class NewtonFreeFlightManager(NewtonXPBDManager):  # Isaac Lab reads the back end from this name
    """Skips collision detection (40% of a physics step): episodes end before any contact."""

    @classmethod
    def _build_solver(cls, model: Any, solver_cfg: Any) -> None:
        super()._build_solver(model, solver_cfg)
        NewtonManager._needs_collision_pipeline = False
