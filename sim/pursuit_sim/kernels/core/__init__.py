"""Compilation, record layouts, vector maths, geometry and random numbers."""
