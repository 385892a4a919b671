"""Preflight checks, in-flight monitors, the guard and route planning."""
