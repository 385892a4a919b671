"""`compare_backends.py DEVICE NUM_ENVS`: compare CUDA and CPU environments across an autoreset."""

import sys

import numpy as np
import torch

from pursuit_sim import load_scenario
from pursuit_sim.env import PursuitVectorEnv
from pursuit_training.task.cuda_env import CudaVectorEnv

device, num_envs = sys.argv[1], int(sys.argv[2])
scenario = load_scenario("flight-random", {"episode.seconds": 0.2, "noise.frame_loss": 0.4})
cuda_env = CudaVectorEnv(num_envs, scenario, device)
cpu_env = PursuitVectorEnv(num_envs, scenario)


def assert_close(tensor, array):
    # A GPU uses fused multiply-add, so a ray near an edge may hit the other surface.
    close = np.isclose(tensor.cpu().numpy(), array, rtol=1e-4, atol=1e-4)
    assert close.mean() > (0.999 if close.ndim == 3 else 1 - 1e-12)


def assert_frames_close(tensors, arrays):
    for name, array in arrays.items():
        assert_close(tensors[name], array)


assert_frames_close(cuda_env.reset(seed=3)[0], cpu_env.reset(seed=3)[0])
rng, ended_count = np.random.default_rng(0), 0
while not ended_count:
    actions = rng.uniform(-1.2, 1.2, (num_envs, 4)).astype("f4")
    frames, *signals, info = cuda_env.step(torch.tensor(actions, device=device))
    expected_frames, *expected_signals, expected_info = cpu_env.step(actions)
    assert_frames_close(frames, expected_frames)
    for pair in zip(signals, expected_signals, strict=True):
        assert_close(*pair)
    assert_close(cuda_env.state(), cpu_env.state())
    assert_close(cuda_env.get_route_lengths(), cpu_env.get_route_lengths())
    for i in np.flatnonzero(expected_info.get("_final_obs", [])):
        ended_count += 1
        expected_final = {
            name: values[None] for name, values in expected_info["final_obs"][i].items()
        }
        assert_frames_close(
            {name: values[i, None] for name, values in info["final_obs"].items()}, expected_final
        )
        for name in ("outcome", "evader", "state"):
            assert_close(info["final_info"][name][i], expected_info["final_info"][name][i])
