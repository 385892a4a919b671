"""What is derived from a scenario: packed records, routes, thrust margins and pictures."""
