"""The actor and its layers."""
