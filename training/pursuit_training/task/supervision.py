"""Training targets for the actor from privileged data. The exported policy uses none of them."""

import torch
from torch import Tensor

from pursuit_sim import state_layout
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.constants import ACTION_SIZE, STATE_SIZE
from pursuit_training.learning.algorithms.base import AuxiliarySupervision
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment
from pursuit_training.task.cuda_env import to_kernel_array


def get_auxiliary_size(scenario: Scenario) -> int:
    return compute_auxiliary_targets(torch.zeros(scenario.state_size)).numel()


def compute_auxiliary_targets(states: Tensor) -> Tensor:
    """Return the up axis, the pursuer's velocity and the evader's offset, in the body frame.

    With room features, the proximity of the walls and of the nearest obstacle follow.
    """
    columns = states[..., state_layout.PURSUER_ROTATION]
    forward_w, left_w = columns[..., 0::2], columns[..., 1::2]
    rotation = torch.stack((forward_w, left_w, torch.linalg.cross(forward_w, left_w)), dim=-1)
    up_b, velocity_b = rotation[..., 2, :], states[..., state_layout.PURSUER_VELOCITY_B]
    offset_b = (rotation * states[..., state_layout.EVADER_OFFSET_W, None]).sum(-2)
    # Bounded, so that the error for a distant, invisible evader does not dominate the loss.
    direction_b = 2 * offset_b / (0.5 + offset_b.norm(dim=-1, keepdim=True))
    targets = [4 * up_b, velocity_b, direction_b]
    if states.shape[-1] > STATE_SIZE:
        walls = states[..., state_layout.WALL_PROXIMITIES]
        obstacle_w = states[..., state_layout.OBSTACLE_PROXIMITIES_W][..., :3]
        for vector_w in (walls[..., 3:] - walls[..., :3], obstacle_w):
            targets.append(3 * (rotation * vector_w[..., None]).sum(-2))
    return torch.cat(targets, dim=-1)


def compute_teacher_actions(env: BatchedEnvironment) -> Tensor:
    """Return the scripted teacher's actions (num_envs, 4) for the current states."""
    simulator = env.unwrapped.simulator
    actions = torch.empty(env.num_envs, ACTION_SIZE, device=simulator.device)
    simulator.write_teacher_actions(to_kernel_array(actions))
    return actions.to(env.device)


PURSUIT_SUPERVISION = AuxiliarySupervision(compute_auxiliary_targets, compute_teacher_actions)
