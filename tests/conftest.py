import pytest
from hypothesis import settings

from helpers import TINY

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run of a few updates. Tests copy it before they change it."""
    from pursuit_training.plan import plan_run
    from pursuit_training.run import train

    out = tmp_path_factory.mktemp("tiny") / "run"
    train(*plan_run("wall", steps=1024, out=out, overrides=TINY))
    return out


@pytest.fixture(scope="session")
def flight_policy():
    from pursuit_deploy.policy import Policy

    return Policy("flight-open")


@pytest.fixture(scope="session")
def pair_policy(tmp_path_factory):
    """The network of flight-open in pair-open. It flies straight at the evader."""
    from support.flight_testing import create_policy_for_scenario

    return create_policy_for_scenario("pair-open", tmp_path_factory.mktemp("pair"))


@pytest.fixture
def simulated_time():
    from support.simulated_time import simulate_time

    with simulate_time():
        yield


@pytest.fixture(scope="session")
def tiny_policy(tiny_run):
    from pursuit_deploy.policy import Policy

    return Policy(tiny_run)
