"""Evaluation and comparison of policies in simulation."""

from pursuit_deploy.evaluation.comparison import compare_policies
from pursuit_deploy.evaluation.episodes import evaluate

__all__ = ["compare_policies", "evaluate"]
