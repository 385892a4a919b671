"""Throughput benchmarks of the training loop, and their skrl baseline."""
