"""Starts a pursuer. `ros2 launch` imports this, so it must import no pip package."""
