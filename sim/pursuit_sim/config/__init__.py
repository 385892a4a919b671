"""Validated settings: the scenario, its sections and their loader."""
