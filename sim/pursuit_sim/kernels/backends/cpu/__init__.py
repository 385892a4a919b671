"""The CPU back end: SIMD loop orders and threads."""
