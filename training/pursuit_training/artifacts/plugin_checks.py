"""Checks a recipe's plug-ins before a run writes any file."""

import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE
from pursuit_sim.env import PursuitVectorEnv
from pursuit_sim.utils.errors import InputError
from pursuit_training.artifacts.export import export_policy
from pursuit_training.learning.critics import find_features
from pursuit_training.recipe import Recipe
from pursuit_training.task.agent_factory import build_actor
from pursuit_training.task.reward_shaping import PluginRewards

_ENV_COUNT = 3


def check_plugins(scenario: Scenario, recipe: Recipe) -> None:
    """Import every plug-in, export the encoder and evaluate the reward terms for one step.

    Raise InputError if one fails. Torch's random state is unchanged.
    """
    with torch.random.fork_rng(devices=[]):
        find_features(recipe.critic)
        if recipe.network.has_plugin_encoder:
            _check_encoder_export(scenario, recipe)
        if recipe.reward_terms:
            with closing(PursuitVectorEnv(_ENV_COUNT, scenario)) as env:
                env.reset(seed=0)
                actions = np.zeros((_ENV_COUNT, ACTION_SIZE), np.float32)
                PluginRewards(env, scenario, recipe.reward_terms).step(actions)


def _check_encoder_export(scenario: Scenario, recipe: Recipe) -> None:
    actor = build_actor(scenario, recipe)
    with tempfile.TemporaryDirectory(prefix="pursuit-") as directory:
        try:
            export_policy(actor, scenario, {}, Path(directory, "policy.onnx"))
        except Exception as error:  # torch, ONNX and ONNX Runtime have no common error type
            raise InputError(
                f"the encoder {recipe.network.encoder} cannot be exported to ONNX. Use operators "
                "of opset 17, and no Python branch or number that depends on the frames or the "
                f"batch size. {type(error).__name__}: {error}"
            ) from error
