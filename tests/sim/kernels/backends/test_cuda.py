"""The CUDA back end, compiled to PTX and run in Numba's simulator. Only one test needs a GPU."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch

from helpers import make_simulator
from pursuit_sim.kernels.adapters import external_physics
from pursuit_sim.kernels.task import episodes, teacher

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="numba-cuda is for Linux")
COMPARISON_COMMAND = [sys.executable, Path(__file__).with_name("compare_backends.py")]
# Compilation depends only on the dtype and the number of dimensions.
FLAGS, ROWS, BODIES = np.zeros(2, bool), np.zeros((2, 2), "f4"), np.zeros((2, 2, 2), "f4")
EXTERNAL_PHYSICS_ARGUMENTS = {
    "write_bodies": (BODIES, BODIES),
    "pre_physics_step": (FLAGS, ROWS),
    "compute_wrenches": (FLAGS, BODIES, 0, np.zeros((2, 2, 2, 3), "f4")),
    "post_physics_step": (FLAGS, BODIES, ROWS, ROWS),
    "write_camera_poses": (BODIES,),
    "write_focal_lengths": (ROWS,),
    "write_rooms": (ROWS, np.zeros((2, 2, 2, 3), "f4")),
    "apply_sensor_model": (FLAGS, ROWS, ROWS.astype(bool), ROWS, ROWS.astype("u1")),
}


def compile_ptx(monkeypatch, kernel, *arguments):
    from numba import cuda

    device = SimpleNamespace(compute_capability=(9, 0))  # no CUDA driver is available to query
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    ptx = cuda.compile_ptx(kernel.py_func, tuple(map(numba.typeof, arguments)), cc=(9, 0))[0]
    assert ".target sm_90" in ptx
    return ptx


@pytest.mark.parametrize(
    "name", ["select_scene", "begin_episode", "step_env", "write_teacher_action"]
)
def test_env_kernel_compiles_to_ptx(monkeypatch, name):
    from pursuit_sim.kernels.backends.cuda import get_env_kernel

    sim = make_simulator("wall")
    kernel_arguments = {
        "select_scene": (FLAGS, True, 2),
        "begin_episode": (np.ones(2, bool), True, np.uint64(0), sim.states, sim.report),
        "step_env": (sim.states, sim.states, sim.report),
        "write_teacher_action": (sim.states,),
    }
    kernel = get_env_kernel(getattr(teacher if name == "write_teacher_action" else episodes, name))
    arguments = (sim.env_states, sim.params, *sim.scene, kernel_arguments[name])
    assert ".entry" in compile_ptx(monkeypatch, kernel, *arguments)


@pytest.mark.parametrize("name", EXTERNAL_PHYSICS_ARGUMENTS)
def test_external_physics_kernel_compiles_to_ptx(monkeypatch, name):
    """Isaac Lab launches these kernels on a GPU. tests/isaaclab runs them."""
    from pursuit_sim.kernels.backends.cuda import get_env_kernel

    sim, kernel = make_simulator("wall"), get_env_kernel(getattr(external_physics, name))
    arguments = (sim.env_states, sim.params, *sim.scene, EXTERNAL_PHYSICS_ARGUMENTS[name])
    assert ".entry" in compile_ptx(monkeypatch, kernel, *arguments)


def test_render_kernel_compiles_to_ptx(monkeypatch):
    from pursuit_sim.kernels.backends.cuda import get_render_kernel

    sim = make_simulator("wall")
    images = (image.reshape(2, -1) for image in sim.render())
    arguments = (sim.env_states, sim.params, sim.scene[0], np.arange(2), *images)
    assert ".entry" in compile_ptx(monkeypatch, get_render_kernel(), *arguments)


def test_cuda_backend_matches_cpu_backend_in_the_numba_simulator():
    subprocess.run(
        [*COMPARISON_COMMAND, "cpu", "2"],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        check=True,
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_backend_matches_cpu_backend_on_a_gpu():
    subprocess.run([*COMPARISON_COMMAND, "cuda", "300"], check=True)
