"""The pilots, drones and hosts of `hostile_pair.py`."""
