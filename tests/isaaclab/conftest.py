from contextlib import ExitStack, closing

import pytest

from pursuit_sim import load_scenario
from pursuit_training.isaaclab import make_environment


@pytest.fixture
def make_isaac_env():
    """A factory that closes the previous environment first, since a process can hold only one."""
    with ExitStack() as stack:

        def make_env(scenario, num_envs, overrides=None):
            stack.close()
            env = make_environment(load_scenario(scenario, overrides), num_envs)
            return stack.enter_context(closing(env))

        yield make_env
