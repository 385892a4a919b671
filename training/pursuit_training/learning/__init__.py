"""Recurrent learners for any batched environment with a privileged state. None knows pursuit.

Sequences are time first: (steps, environments, ...).
"""
