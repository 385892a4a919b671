"""The guard's scenario in a measured room."""

from pursuit_deploy.flight.safety.geofence import build_guard_scenario
from pursuit_sim import load_scenario


def test_guard_scenario_combines_room_and_policy_surfaces():
    shelf = {"center": [2.8, 0, 1], "size": [0.4, 2, 2]}
    room = load_scenario(
        "open", {"room.size": [8, 4.8, 3], "room.wall_margin": 0.3, "obstacles": [shelf]}
    )
    guard_scenario = build_guard_scenario(load_scenario("flight-wall"), room)
    assert (guard_scenario.room.size, len(guard_scenario.obstacles)) == ((6, 4.8, 2), 2)
