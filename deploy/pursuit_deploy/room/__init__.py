"""Measurement of a real room with a hand-carried drone, and drawings of a room file."""
