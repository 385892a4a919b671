"""Emulated Crazyflies: the simulator's drones behind the firmware's protocol, on loopback UDP.

They follow release 2026.08 of bitcraze/crazyflie-firmware. Times are seconds since power-on.
"""
