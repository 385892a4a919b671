"""System identification: fits the simulator's airframe to flight logs."""
