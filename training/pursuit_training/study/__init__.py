"""Grids of training runs on Ray, and their reports. Requires the `study` extra."""
