"""Inference during a flight: one command for each frame."""

import hashlib

import numpy as np

from pursuit_deploy.flight.messages import Command, Frame
from pursuit_deploy.pilot import Pilot
from pursuit_deploy.policy import Policy
from pursuit_sim.constants import IMAGE_SIZE


class PolicyRunner:
    def __init__(self, policy: Policy) -> None:
        self._pilot, self._episode_index = Pilot(policy), -1
        image = np.ones((1, IMAGE_SIZE, IMAGE_SIZE), np.float32)
        self._pilot.act(image, image)  # warm-up: the first inference allocates memory

    def compute_command(self, frame: Frame) -> Command:
        if frame.episode_index != self._episode_index:
            self._episode_index = frame.episode_index
            self._pilot.forget()
        action = self._pilot.act(frame.depth[None], frame.mask[None])[0]
        return Command(frame.stamp, frame.episode_index, action)


def compute_policy_digest(policy: Policy) -> str:
    """Return a hash that identifies the policy to a vehicle in another process."""
    return hashlib.sha256(policy.content).hexdigest()
