"""A Crazyflie's thrust-to-weight margin: the action scale, the start heights and the limits."""

import itertools

import pytest

from helpers import DATA, make_simulator
from pursuit_sim import InputError, Scenario, load_scenario
from pursuit_sim.config.scenario import SCENARIOS
from pursuit_sim.constants import GuardViolation
from pursuit_sim.scene.thrust_margin import (
    get_hover_height,
    get_start_offsets,
    require_thrust_margin,
)
from pursuit_sim.simulator import Simulator

HEAVY_PLUS = DATA / "room-heavy-plus.yaml"
TABLE = {"center": [-0.8, 0, 0.3], "size": [1.2, 2.0, 0.6]}
SHELF = {"center": [-0.8, 0, 1.9], "size": [1.2, 2.0, 0.1]}


@pytest.mark.parametrize(
    ("scenario", "overrides", "expected_newtons"),
    [
        (HEAVY_PLUS, {}, 0.4395),  # the thrust field's 60000
        ("flight-open", {"airframe.mass": 0.05}, 0.7324),
        ("flight-open-plus", {"randomisation.battery_volts": [2.9, 3.9]}, 0.4175),
        ("flight-open", {}, 1.7 * 0.0434 * 9.81),
        ("flight-open-plus", {}, 1.4 * 0.0318 * 9.81),
        ("open", {}, 3.15 * 0.0282 * 9.81),  # as published
    ],
)
def test_thrust_action_is_limited_to_the_available_thrust(scenario, overrides, expected_newtons):
    max_newtons = load_scenario(scenario, overrides).thrust_command[1]
    assert expected_newtons - 0.001 < max_newtons <= expected_newtons + 1e-9


def test_stored_scenario_keeps_its_thrust_scale_and_runs_although_it_cannot_fly():
    data = load_scenario("flight-open-plus").model_dump(mode="json")
    data["airframe"]["mass"] = 0.044
    stored = Scenario.model_validate(data)
    for scenario in (load_scenario(stored, {"camera.far": 5}), stored.to_nominal()):
        assert scenario.action.max_thrust_to_weight == 1.4
    sim = Simulator(stored, 2)
    sim.reset(0)
    assert (sim.env_states["pursuer"]["position"][:, 2] >= 0.5).all()
    with pytest.raises(InputError, match="too little thrust"):
        require_thrust_margin(stored)


@pytest.mark.parametrize("name", SCENARIOS.list_names())
def test_built_in_scenarios_keep_their_starts_and_hover_height(name):
    scenario = load_scenario(name)
    require_thrust_margin(scenario)
    assert (get_start_offsets(scenario), get_hover_height(scenario)) == ((0, 0), 1.0)


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        (HEAVY_PLUS, {}),
        (HEAVY_PLUS, {"obstacles": [TABLE]}),
        ("flight-open-plus", {"airframe.mass": 0.0375}),
        ("flight-open-plus", {"airframe.mass": 0.039, "randomisation.mass": 0.03}),
        ("flight-open", {"airframe.mass": 0.062}),
        ("flight-open", {"airframe.mass": 0.03, "obstacles": [SHELF], "room.size": [6, 5, 3]}),
    ],
)
def test_guard_accepts_every_first_action(scenario, overrides):
    sim = make_simulator(scenario, 500, overrides=overrides)
    require_thrust_margin(sim.scenario)
    for action in itertools.product((-1, 0, 1), repeat=4):
        sim.check_action(action, True)
        assert (sim.env_states["violation"] == GuardViolation.NONE).all(), action


@pytest.mark.parametrize(
    ("scenario", "overrides", "message"),
    [
        (
            HEAVY_PLUS,
            {"airframe.mass": 0.04},
            r"40.0 g \(weight 0.392 N\) has too little thrust.* 0.439 N is 1.12 .* to 37.5 g",
        ),
        ("flight-open", {"airframe.mass": 0.065}, r"too little thrust.* 0.732 N .* to 62.5 g"),
        (
            HEAVY_PLUS,
            {"randomisation.battery_volts": [2.9, 3.9]},
            "too little thrust.* raise `randomisation.battery_volts` from 2.9 V",
        ),
        (HEAVY_PLUS, {"airframe.max_rotor_speed": 2800}, "0.414 N .*`airframe.max_rotor_speed`"),
        ("flight-open", {"airframe.mass": 0.027}, r"too much thrust.* 0.244 N.* to 29.9 g"),
        (HEAVY_PLUS, {"room.size.2": 1.3}, r"thrust of 0.439 N.* Use a higher room"),
        (HEAVY_PLUS, {"room.size.2": 1.5}, r"thrust of 0.439 N.* need a hover at 1.19 m"),
    ],
)
def test_drone_that_cannot_fly_is_refused_with_its_thrust(scenario, overrides, message):
    scenario = load_scenario(scenario, overrides)
    with pytest.raises(InputError, match=message):
        require_thrust_margin(scenario)
