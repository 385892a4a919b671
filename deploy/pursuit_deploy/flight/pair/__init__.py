"""A flight of two drones: their coordination, their commands, and their routes."""
