"""The host side of the radio link to a Crazyflie."""
