"""Models of the firmware modules: estimator, supervisor, commanders, log and parameters."""
