"""Emulates CUDA graphs on a CPU.

Recording changes no tensor, and a replay runs only the recorded operations, on the same memory.
This does not show which calls of CUDA's libraries can be captured.
"""

from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pursuit_sim.simulator import Simulator
from pursuit_training.learning.algorithms import cuda_graphs
from pursuit_training.task import cuda_env

# Each synchronises with the device, or copies from the host.
FORBIDDEN_OPERATIONS = ("_local_scalar_dense", "nonzero", "lift_fresh")


def replay_operation(operation, arguments, options, results):
    new_results = operation(*arguments, **options)
    for old, new in zip(tree_leaves(results), tree_leaves(new_results), strict=True):
        if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
            old.data.copy_(new)


class Tape(TorchDispatchMode):
    recording = None

    def __init__(self):
        super().__init__()
        self.steps, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options, schema = options or {}, operation._schema
        assert operation.overloadpacket.__name__ not in FORBIDDEN_OPERATIONS
        if not any(result.alias_info for result in schema.returns) or schema.is_mutable:
            named_arguments = (
                dict(zip((a.name for a in schema.arguments), arguments, strict=False)) | options
            )
            written_names = [
                a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write
            ]
            for tensor in tree_leaves([named_arguments[name] for name in written_names]):
                self.overwritten.append((tensor, tensor.clone()))
            results = operation(*arguments, **options)
            self.steps.append(partial(replay_operation, operation, arguments, options, results))
            return results
        return operation(*arguments, **options)  # a view

    def replay(self):
        with torch.no_grad():
            for step in self.steps:
                step()


@contextmanager
def record_tape(tape, stream):
    random_state, Tape.recording = torch.get_rng_state(), tape
    try:
        with tape:
            yield
    finally:
        Tape.recording = None
    torch.set_rng_state(random_state)
    for tensor, previous in reversed(tape.overwritten):
        tensor.data.copy_(previous)


def make_recordable(launch):
    def launch_or_record(*arguments):
        if Tape.recording:
            Tape.recording.steps.append(partial(launch, *arguments))
        else:
            launch(*arguments)

    return launch_or_record


class HostSimulator(Simulator):
    """Copies its float64 report into the float32 output, so that no kernel is compiled again."""

    def __init__(self, scenario, num_envs, device, guard_scenario):
        super().__init__(scenario, num_envs, guard_scenario=guard_scenario)

    def set_output_buffers(self, states, report):
        self.states, self._output_report = states, report

    def step(self, actions):
        super().step(actions)
        make_recordable(np.copyto)(self._output_report, self.report)

    def run_kernel(self, function, *arguments):
        super().run_kernel(function, *arguments)
        make_recordable(np.copyto)(self._output_report, self.report)


def use_tapes(monkeypatch):
    """Make the CPU take the GPU's code paths, with tapes in place of CUDA graphs."""
    stream = SimpleNamespace(wait_stream=lambda _: None)
    for name, value in {
        "CUDAGraph": Tape,
        "graph": record_tape,
        "current_stream": lambda: stream,
        "stream": nullcontext,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(cuda_graphs, "_get_capture_stream", lambda _: stream)
    monkeypatch.setattr(cuda_graphs, "GRAPH_DEVICE", "cpu")
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    monkeypatch.setattr(cuda_env, "Simulator", HostSimulator)
    for name in ("run_kernel", "step", "render_into"):
        monkeypatch.setattr(Simulator, name, make_recordable(getattr(Simulator, name)))
