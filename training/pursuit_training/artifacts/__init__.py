"""The files of a run: settings, checkpoints and the exported policy."""
