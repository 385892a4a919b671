"""Sources of the policy's depth and mask frames."""
