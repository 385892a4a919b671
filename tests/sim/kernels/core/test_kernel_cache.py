"""Invalidation of Numba's on-disk cache."""

import shutil
import subprocess
import sys

from helpers import ROOT


def test_kernel_cache_is_used_until_an_inlined_function_changes(tmp_path):
    shutil.copytree(
        ROOT / "sim", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__py*")
    )
    script = """
import numpy as np
from pursuit_sim.kernels.backends.cpu.launch import get_route_linker
from pursuit_sim.kernels.core.dtypes import OBSTACLE
link, routes = get_route_linker(), np.zeros((2, 2))
link(np.zeros(0, OBSTACLE), np.array([[0.0, 0, 0], [3, 4, 0]]), routes)
print(routes[0, 1], len(link.stats.cache_hits))
"""

    def run_script():
        return subprocess.check_output(
            [sys.executable, "-c", script], cwd=tmp_path, text=True
        ).split()

    assert (run_script(), run_script()) == (["5.0", "0"], ["5.0", "1"])
    module_path = tmp_path / "pursuit_sim/kernels/core/vector_math.py"
    module_path.write_text(module_path.read_text().replace("math.sqrt(dot(a, a))", "dot(a, a)"))
    assert run_script() == ["25.0", "0"]
