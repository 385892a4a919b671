"""The rules of the task: visibility, reward and termination."""

import math

from pursuit_sim.config.platforms import CONTACT_DISTANCE
from pursuit_sim.constants import FOLLOW_GRACE_STEPS, IMAGE_SIZE, GuardViolation, Outcome
from pursuit_sim.kernels.control.guard import is_fault
from pursuit_sim.kernels.core.geometry import (
    NO_MARGINS,
    SceneArrays,
    has_collided,
    is_blocked,
    is_inside,
)
from pursuit_sim.kernels.core.jit import Record, kernel
from pursuit_sim.kernels.core.routes import find_route
from pursuit_sim.kernels.core.vector_math import (
    add,
    atan2,
    clip,
    cross,
    dot,
    fmax,
    fmin,
    get_distance,
    load_vector,
    multiply,
    norm,
    scale,
    subtract,
    to_body,
    to_rotation_matrix,
)

_APPROACH_SCALE = 0.5  # m
_RATE_WEIGHTS = (1.0, 1.0, 0.2)


@kernel
def update_relative_geometry(env_state: Record, params: Record, scene: SceneArrays) -> bool:
    """Update bearing, visibility and the approach potential. False if no route joins the drones."""
    pursuer, evader = (
        load_vector(env_state.pursuer.position),
        load_vector(env_state.evader.position),
    )
    offset_b = to_body(to_rotation_matrix(env_state.pursuer.quaternion), subtract(evader, pursuer))
    env_state.bearing = atan2(norm((0.0, offset_b[1], offset_b[2])), offset_b[0])
    hidden = is_blocked(scene[0], pursuer, evader)
    env_state.visible = offset_b[0] >= 0.0 and not hidden
    route = find_route(params, scene, pursuer, evader, NO_MARGINS)[0] if hidden else norm(offset_b)
    reachable = route < math.inf
    env_state.route = route if reachable else norm(offset_b)
    goal_distance = params.follow_range[1] if params.is_follow else params.capture_distance
    env_state.potential = math.exp(-fmax(env_state.route - goal_distance, 0.0) / _APPROACH_SCALE)
    return reachable


@kernel
def _is_finite(drone: Record) -> bool:
    x, y, z = add(
        add(load_vector(drone.velocity_w), load_vector(drone.rates_b)), load_vector(drone.position)
    )
    return math.isfinite(x * x + y * y + z * z + drone.quaternion[0])


@kernel
def _get_min_separation(pursuer: Record, evader: Record) -> float:
    """Return the smallest distance in the last control step, for straight paths."""
    start = subtract(load_vector(evader.last_position), load_vector(pursuer.last_position))
    change = subtract(subtract(load_vector(evader.position), load_vector(pursuer.position)), start)
    fraction = clip(-dot(start, change) / fmax(dot(change, change), 1e-18), 0.0, 1.0)
    return norm(add(start, scale(change, fraction)))


@kernel
def _is_following(env_state: Record, params: Record) -> bool:
    """Return whether the evader is in `follow_range`, unoccluded and inside the image."""
    pursuer, camera = env_state.pursuer, env_state.camera
    offset_w = subtract(load_vector(env_state.evader.position), load_vector(pursuer.position))
    offset_b = to_body(to_rotation_matrix(pursuer.quaternion), offset_w)
    forward_b, up_b = load_vector(camera.forward_b), load_vector(camera.up_b)
    half_image = dot(offset_b, forward_b) * IMAGE_SIZE / 2
    return (
        env_state.visible
        and params.follow_range[0] <= norm(offset_w) <= params.follow_range[1]
        and abs(dot(offset_b, cross(forward_b, up_b))) * camera.focal_length[0] < half_image
        and abs(dot(offset_b, up_b)) * camera.focal_length[1] < half_image
    )


@kernel
def get_follow_fraction(follow_steps: int, episode_steps: int) -> float:
    """The divisor is the whole episode, so the time after an early end counts as not following."""
    return follow_steps / max(episode_steps - FOLLOW_GRACE_STEPS, 1)


@kernel
def apply_rules(env_state: Record, params: Record, scene: SceneArrays) -> None:
    """End a control step: set its reward and outcome."""
    env_state.step += 1
    env_state.reward = -params.time_weight / params.episode_steps
    if not (_is_finite(env_state.pursuer) and _is_finite(env_state.evader)):
        env_state.reward -= params.crash_weight
        env_state.outcome, env_state.terminated = Outcome.NON_FINITE, True
        return

    was_visible, old_potential = env_state.visible, env_state.potential
    update_relative_geometry(env_state, params, scene)
    pursuer, evader = (
        load_vector(env_state.pursuer.position),
        load_vector(env_state.evader.position),
    )
    separation = _get_min_separation(env_state.pursuer, env_state.evader)
    env_state.min_separation = fmin(separation, env_state.min_separation)
    # In a pair the guard keeps the evader in the room, and its braking decides no outcome.
    is_pair, is_piloted = params.is_pair, env_state.braking_steps == 0
    is_in_range = get_distance(pursuer, evader) < params.capture_distance
    captured = is_in_range and is_piloted and not params.is_follow
    pursuer_out = is_piloted and not is_inside(params.bounds, pursuer, 0.0)
    evader_out = not (is_pair or is_inside(params.bounds, evader, 0.0))
    has_contact = is_pair and separation < CONTACT_DISTANCE
    pursuer_hit = has_contact or has_collided(scene[0], env_state.pursuer)
    evader_hit = has_collided(scene[0], env_state.evader)
    has_violation = env_state.violation != GuardViolation.NONE
    if is_pair and has_violation and not is_fault(env_state.violation):
        has_violation = False
        env_state.reward -= params.intervention_weight
    won = (captured and not has_violation) or evader_out or (evader_hit and not is_pair)
    if _is_following(env_state, params):
        env_state.follow_steps += int(env_state.step > FOLLOW_GRACE_STEPS)
        env_state.reward += params.follow_weight * params.is_follow

    env_state.reward += (
        params.approach_weight * (env_state.potential - old_potential)
        + params.sight_weight * was_visible * math.exp(-env_state.bearing)
        - params.body_rate_weight
        * norm(multiply(load_vector(env_state.pursuer.rates_b), _RATE_WEIGHTS))
        + params.win_weight * won
        - params.crash_weight * (int(pursuer_out or has_violation) + int(pursuer_hit))
    )
    env_state.terminated = won or pursuer_out or pursuer_hit or evader_hit or has_violation
    # After the guard, the published order: a capture counts only if nothing else ended the episode.
    if has_violation:
        env_state.outcome = Outcome.GUARD
    elif evader_hit:
        env_state.outcome = Outcome.EVADER_CRASH
    elif pursuer_hit:
        env_state.outcome = Outcome.COLLISION
    elif env_state.step >= params.episode_steps:
        env_state.outcome = Outcome.TIMEOUT
    elif evader_out:
        env_state.outcome = Outcome.EVADER_CRASH
    elif pursuer_out:
        env_state.outcome = Outcome.OUT_OF_BOUNDS
    elif captured:
        env_state.outcome = Outcome.CAPTURE
