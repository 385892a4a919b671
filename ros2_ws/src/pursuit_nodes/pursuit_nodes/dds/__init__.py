"""DDS transport configuration: confinement to loopback, and Fast DDS profiles."""
