"""The paper's two propositions, on tabular POMDPs solved by enumerating every trajectory."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import softmax

STEPS, DISCOUNT = 4, 0.9


@dataclass
class Pomdp:
    start: np.ndarray  # P(s)
    transitions: np.ndarray  # P(s' | s, a)
    emissions: np.ndarray  # P(o | s)
    rewards: np.ndarray  # r(s, a)
    first_memory: np.ndarray  # z(o)
    next_memory: np.ndarray  # z'(z, a, o)
    logits: np.ndarray  # of pi(a | z)

    def enumerate_trajectories(self):
        """Return each trajectory's probability and its steps of (s, history, z, a, r)."""
        policy, (states, observation_count) = softmax(self.logits, axis=1), self.emissions.shape
        choices = list(
            itertools.product(range(states), range(observation_count), range(policy.shape[1]))
        )
        extended = [(1.0, ())]
        for _ in range(STEPS):
            paths, extended = extended, []
            for (probability, path), (s, o, a) in itertools.product(paths, choices):
                if path:
                    last_s, history, last_z, last_a, _ = path[-1]
                    transition_probability, history = (
                        self.transitions[last_s, last_a, s],
                        (*history, last_a, o),
                    )
                    z = self.next_memory[last_z, last_a, o]
                else:
                    transition_probability, history, z = self.start[s], (o,), self.first_memory[o]
                step = (s, history, z, a, self.rewards[s, a])
                extended.append(
                    (
                        probability * transition_probability * self.emissions[s, o] * policy[z, a],
                        (*path, step),
                    )
                )
        return extended


def compute_return_to_go(path, t):
    return sum(DISCOUNT**k * step[4] for k, step in enumerate(path[t:]))


def compute_objective(pomdp):
    return sum(
        probability * compute_return_to_go(path, 0)
        for probability, path in pomdp.enumerate_trajectories()
    )


VIEWS = {
    "history-state": lambda s, h, z, *_: (s, h),
    "memory-state": lambda s, h, z, *_: (s, z),
    "state": lambda s, h, z, *_: s,
    "memory": lambda s, h, z, *_: z,
}


def build_exact_critic(trajectories, view):
    """Return the expected return-to-go as a function of the time and `view` of a step."""
    sums = defaultdict(lambda: np.zeros(2))
    for (probability, path), t in itertools.product(trajectories, range(STEPS)):
        sums[t, view(*path[t])] += probability * compute_return_to_go(path, t), probability
    values = {key: total / mass for key, (total, mass) in sums.items()}
    return lambda path, t: values[t, view(*path[t])] if t < STEPS else 0.0


def compute_bootstrapped_gradient(pomdp, view):
    """Return the expected policy gradient, with the one-step TD error as the advantage."""
    trajectories, policy = pomdp.enumerate_trajectories(), softmax(pomdp.logits, axis=1)
    value, gradient = build_exact_critic(trajectories, VIEWS[view]), np.zeros_like(policy)
    for (probability, path), t in itertools.product(trajectories, range(STEPS)):
        _, _, z, a, reward = path[t]
        weight = (
            probability * DISCOUNT**t * (reward + DISCOUNT * value(path, t + 1) - value(path, t))
        )
        gradient[z] -= weight * policy[z]
        gradient[z, a] += weight
    return gradient


def compute_true_gradient(pomdp):
    perturbations = 1e-5 * np.eye(pomdp.logits.size).reshape(-1, *pomdp.logits.shape)
    objectives = [
        [compute_objective(replace(pomdp, logits=pomdp.logits + s * n)) for s in (1, -1)]
        for n in perturbations
    ]
    return (-np.diff(objectives) / 2e-5).reshape(pomdp.logits.shape)


def create_flip_matrix(probability):
    return np.array([[1 - probability, probability], [probability, 1 - probability]])


# Action 1 makes the memory the new observation, and action 0 can only raise it.
COUNTER_EXAMPLE = Pomdp(
    start=np.full(2, 0.5),
    transitions=np.stack((create_flip_matrix(0.1), create_flip_matrix(0.7)), axis=1),
    emissions=create_flip_matrix(0.2),
    rewards=np.eye(2),
    first_memory=np.arange(2),
    next_memory=np.fromfunction(lambda z, a, o: np.where(a, o, z | o), (2, 2, 2), dtype=int),
    logits=np.array([[0, -1], [0, 0.5]]),
)


def sample_pomdp(seed):
    """Return a random POMDP with three memory values for 128 histories."""
    random = np.random.default_rng(seed)
    start, transitions, emissions = (random.dirichlet([1, 1], shape) for shape in ((), (2, 2), 2))
    memories = random.integers(3, size=2), random.integers(3, size=(3, 2, 2))
    return Pomdp(
        start,
        transitions,
        emissions,
        random.normal(size=(2, 2)),
        *memories,
        random.normal(size=(3, 2)),
    )


POMDPS = pytest.mark.parametrize("pomdp", [COUNTER_EXAMPLE, sample_pomdp(0), sample_pomdp(1)])


@POMDPS
def test_memory_state_value_equals_history_state_value(pomdp):
    trajectories = pomdp.enumerate_trajectories()
    assert sum(probability for probability, _ in trajectories) == pytest.approx(1)
    last_steps = [path[-1] for _, path in trajectories]
    assert len({step[2] for step in last_steps}) < len({step[1] for step in last_steps})  # lossy
    for get_extra_key in (lambda step: (), lambda step: step[3]):  # V, then Q
        by_memory, by_history = (
            build_exact_critic(
                trajectories, lambda *step, v=view, m=get_extra_key: (VIEWS[v](*step), m(step))
            )
            for view in ("memory-state", "history-state")
        )
        differences = [
            by_memory(p, t) - by_history(p, t) for _, p in trajectories for t in range(STEPS)
        ]
        assert np.abs(differences).max() < 1e-12


@POMDPS
def test_memory_state_gradient_is_unbiased(pomdp):
    expected = compute_true_gradient(pomdp)
    assert np.abs(expected).max() > 0.01
    for view in ("memory-state", "history-state"):
        assert compute_bootstrapped_gradient(pomdp, view) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("view", "expected"),
    [  # computed by an independent enumeration
        ("memory-state", (-0.237531, 0.213435)),
        ("state", (-0.231729, 0.191868)),
        ("memory", (-0.236121, 0.213509)),
    ],
)
def test_state_only_and_memory_only_gradients_are_biased(view, expected):
    gradient = compute_bootstrapped_gradient(COUNTER_EXAMPLE, view)
    assert compute_objective(COUNTER_EXAMPLE) == pytest.approx(2.084607, abs=1e-6)
    assert gradient[:, 1] == pytest.approx(expected, abs=1e-6)
    biased = np.abs(gradient - compute_true_gradient(COUNTER_EXAMPLE)).max() > 1e-3
    assert biased == (view != "memory-state")
