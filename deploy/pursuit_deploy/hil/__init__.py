"""Hardware in the loop: flies cflib against the emulator, and compares with the simulator."""
