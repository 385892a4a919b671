"""Training on a GPU, and CUDA graphs emulated on a CPU."""

import pytest
import torch

from helpers import TINY
from pursuit_sim import load_scenario
from pursuit_training.distributed.resources import choose_compute
from pursuit_training.learning.algorithms import cuda_graphs
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment
from pursuit_training.plan import plan_run
from pursuit_training.recipe import load_recipe
from pursuit_training.run import train
from pursuit_training.task.agent_factory import build_agent
from pursuit_training.task.cuda_env import CudaVectorEnv
from pursuit_training.task.episode_statistics import EpisodeStatistics
from pursuit_training.task.reward_shaping import RouteReward
from support.cuda_graph_tape import use_tapes

ROLLOUT_STEPS = 8
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@needs_gpu
@pytest.mark.parametrize("recipe", ["fast", "paper", "off-policy"])
def test_gpu_is_the_default_device_and_cpu_resumes_its_run(recipe, tmp_path):
    settings, directory = plan_run("flight-wall", recipe, steps=20_000, out=tmp_path)
    assert train(settings, directory)["device"] == "cuda"
    cpu_compute = choose_compute(settings.recipe.learner, device="cpu", workers=1)
    assert (
        train(*plan_run(out=directory, resume=True, steps=40_000), True, None, cpu_compute)["steps"]
        >= 40_000
    )


@needs_gpu
def test_gpu_resumes_a_cpu_run(tmp_path):
    settings, directory = plan_run("wall", steps=1024, out=tmp_path, overrides=TINY)
    train(settings, directory, compute=choose_compute(settings.recipe.learner, device="cpu"))
    result = train(*plan_run(out=directory, resume=True, steps=2048), True)
    assert (result["device"], result["steps"]) == ("cuda", 2048)


@needs_gpu
def test_gpu_trains_with_plugins(tmp_path):
    module = "support.training_plugins"
    plugins = {"network.encoder": f"{module}.PooledEncoder", f"reward_terms.{module}.YawRate": -0.1}
    result = train(*plan_run("wall", steps=1024, out=tmp_path, overrides=TINY | plugins))
    assert (result["device"], result["steps"]) == ("cuda", 1024)


def train_eight_updates(scenario, recipe, device):
    """Return the metrics of a run in which teacher weight, learning rate and noise all decay."""
    torch.manual_seed(0)
    agent = build_agent(scenario, recipe, device)
    statistics = EpisodeStatistics(CudaVectorEnv(8, scenario, device), ROLLOUT_STEPS)

    def should_continue():
        agent.progress = agent.steps / (8 * recipe.ppo.batch_steps)
        return agent.progress < 1

    agent.learn(
        BatchedEnvironment(RouteReward(statistics, 5), 0, device, is_graph_safe=True),
        should_continue,
    )
    curves = {tag: values for tag, values in agent.tracking_data.items() if "(ms)" not in tag}
    return curves, statistics.get_metrics()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=needs_gpu)])
@pytest.mark.parametrize(
    ("scenario", "recipe", "critic"),
    [("pair-open", "fast", "history-state"), ("wall", "paper", "memory-state")],
)
@pytest.mark.slow
def test_graph_replay_matches_eager_training(scenario, recipe, critic, device, monkeypatch):
    scenario = load_scenario(scenario, {"episode.seconds": 0.52})
    overrides = {"critic": critic, "ppo.teacher_steps": 300, "ppo.full_rate_steps": 75}
    overrides |= {"ppo.rollout_steps": ROLLOUT_STEPS, "ppo.sequence_steps": ROLLOUT_STEPS // 2}
    overrides["ppo.precision"] = "float32"  # in bfloat16, a rate's last digit soon changes the run
    overrides["ppo.learning_rate"] = 0.001  # and so it does in float32, at a high rate
    recipe = load_recipe(recipe, scenario, TINY | overrides)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    if device == "cpu":
        use_tapes(monkeypatch)
    replayed = train_eight_updates(scenario, recipe, device)
    monkeypatch.setattr(cuda_graphs, "GRAPH_DEVICE", None)
    expected = train_eight_updates(scenario, recipe, device)
    torch.testing.assert_close(replayed, expected, rtol=1e-2, atol=1e-4)
