"""Pose input from motion capture."""
