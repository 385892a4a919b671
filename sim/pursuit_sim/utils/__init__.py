"""Errors, files, seeds, signals and memory, for every package."""
