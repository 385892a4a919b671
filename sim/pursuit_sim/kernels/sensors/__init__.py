"""The depth camera, and sensor noise."""
