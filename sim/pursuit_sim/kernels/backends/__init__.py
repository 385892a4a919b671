"""Launchers that run the kernels over all environments."""
