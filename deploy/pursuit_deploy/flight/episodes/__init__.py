"""Sequencing and termination of the episodes of a flight."""
