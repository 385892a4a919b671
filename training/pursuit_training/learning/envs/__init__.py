"""Adapters from Gymnasium environments to the learners."""
