"""Devices, worker processes and their start-up."""
