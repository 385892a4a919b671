"""The surroundings of an emulated drone: its start position, the trackers, and the operator."""
