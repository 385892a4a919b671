import ast
from pathlib import Path

from helpers import ROOT
from pursuit_sim.kernels.core.jit import list_kernel_sources


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pursuit_sim"):
            base = ROOT.joinpath("sim", *node.module.split("."))
            candidates = (base, *(base / alias.name for alias in node.names))
            yield from filter(Path.is_file, (name.with_suffix(".py") for name in candidates))


def test_cache_key_covers_every_module_that_a_kernel_imports():
    hashed_paths = set(list_kernel_sources())
    assert ROOT / "sim/pursuit_sim/kernels/backends/cpu/simd_rows.py" in hashed_paths
    imported_paths = {module for path in hashed_paths for module in list_imported_modules(path)}
    assert ROOT / "sim/pursuit_sim/state_layout.py" in imported_paths
    assert imported_paths <= hashed_paths
