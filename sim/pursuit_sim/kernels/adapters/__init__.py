"""Parts of a step for other users: Isaac Lab, flight, the emulator and flight logs."""
