"""Numba functions over one environment, written once for the CPU and for CUDA.

They use only scalars, tuples, records and `math`, and allocate nothing. `backends` runs them over
all environments. World frame: z up. Body frame: x forward, y left, z along the thrust. Names end in
`_w` or `_b` where both frames occur. Quaternions are (w, x, y, z), and rotate body to world.
"""
