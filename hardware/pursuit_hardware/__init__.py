"""The link to a Crazyflie through cflib, pose sources, and an emulated Crazyflie."""
