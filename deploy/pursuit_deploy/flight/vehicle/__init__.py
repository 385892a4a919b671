"""The vehicle's state machine, manoeuvres and failsafes."""
