"""Selection of the device and worker count, and training in several processes."""

import signal
import subprocess

import psutil
import pytest
import torch

from helpers import COMMAND, TINY, TINY_FLAGS, wait_until
from pursuit_sim import InputError, load_scenario
from pursuit_training.distributed.launcher import start_workers
from pursuit_training.distributed.resources import Compute, choose_compute
from pursuit_training.distributed.worker_process import start_worker_process
from pursuit_training.plan import plan_run
from pursuit_training.recipe import load_recipe
from pursuit_training.run import train
from pursuit_training.task.agent_factory import build_agent

SCENARIO = load_scenario("wall")


def test_two_workers_have_equal_weights_distinct_episodes_and_one_run_directory(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("RECORD_DIRECTORY", str(tmp_path))
    overrides = TINY | {"critic": "support.training_plugins.RecordingCritic"}
    overrides["network.encoder"] = "support.training_plugins.PooledEncoder"
    overrides["reward_terms.support.training_plugins.YawRate"] = -0.1
    settings, directory = plan_run("wall", steps=768, out=tmp_path / "run", overrides=overrides)
    result = train(
        settings, directory, compute=choose_compute(settings.recipe.ppo, "builtin", "cpu", 2)
    )
    assert (result["steps"], result["workers"]) == (768, 2)
    first_records, second_records = (torch.load(path) for path in tmp_path.glob("*.pt"))
    assert len(first_records) == len(second_records) == 3 * 2 * 2
    assert not torch.equal(first_records[0][0], first_records[-1][0])
    # Any difference in weights, scalers or learning rate would show in the steps that follow it.
    assert all(torch.equal(a[0], b[0]) for a, b in zip(first_records, second_records, strict=True))
    positions = [
        {*torch.cat([s for _, s in records])[..., 12].flatten().tolist()}
        for records in (first_records, second_records)
    ]
    assert not positions[0] & positions[1]
    assert len(list(directory.glob("tensorboard/*"))) == 1
    assert train(*plan_run(out=directory, resume=True, steps=1024), resume=True)["workers"] == 1


def test_leader_reports_input_error_of_another_worker(capfd):
    recipe = load_recipe("fast", SCENARIO, TINY)
    invalid_recipe = recipe.model_copy(update={"critic": "absent.Critic"})
    with (
        start_workers(SCENARIO, invalid_recipe, 0, Compute(workers=2)) as connect_leader,
        pytest.raises(InputError, match="no critic absent"),
        connect_leader(build_agent(SCENARIO, recipe)),
    ):
        pass
    assert "Traceback" not in capfd.readouterr().err


def test_unneeded_prestarted_worker_is_killed():
    recipe = load_recipe("fast", SCENARIO, TINY)
    with (
        start_worker_process() as prestarted_worker,
        start_workers(SCENARIO, recipe, 0, Compute(), prestarted_worker),
    ):
        assert prestarted_worker.wait(10) == -signal.SIGKILL


def test_prestarted_worker_exits_silently_without_leader(capfd):
    with start_worker_process() as prestarted_worker:
        prestarted_worker.stdin.close()
        assert prestarted_worker.wait(60) == 0
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("cores", "expected"), [(1, (1, 1)), (2, (2, 1)), (8, (2, 4))])
def test_fast_recipe_uses_two_workers_given_enough_cores(cores, expected, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    compute = choose_compute(load_recipe("fast", SCENARIO).ppo, device="cpu")
    assert (compute.workers, compute.threads) == expected


@pytest.mark.parametrize("killed_process", ["worker", "leader"])
def test_workers_listen_on_loopback_and_exit_together(tmp_path, killed_process):
    arguments = ["train", "open", "--workers=2", "--device=cpu", "--out", tmp_path, *TINY_FLAGS]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as leader:
        try:
            wait_until(lambda: list(tmp_path.glob("tensorboard/*")), 200)
            [worker] = psutil.Process(leader.pid).children()
            assert {socket.laddr.ip for socket in worker.net_connections()} <= {"127.0.0.1", "::1"}
            (worker if killed_process == "worker" else leader).kill()
            errors = leader.communicate(timeout=30)[1]  # its end of the pipe closes last
        finally:
            leader.kill()
    assert "Traceback" not in errors
    assert "Warning" not in errors
    assert killed_process == "leader" or (
        "worker process was lost" in errors and leader.returncode == 1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 3}, "do not divide"),
        ({"workers": 0}, "between 1 and"),
        ({"device": "gpu"}, "give cpu, cuda"),
        ({"device": "cuda:99"}, "needs 100 GPU"),
        ({"backend": "mujoco"}, "unknown back end"),
    ],
)
def test_invalid_compute_option_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        choose_compute(load_recipe("fast", SCENARIO).ppo, **options)
