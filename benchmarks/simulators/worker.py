"""Time one simulator under its virtual environment: worker.py NAME SCENARIO_PATH NUM_ENVS.

A step is 40 ms for two drones under body-rate control at 500 Hz, with random commands, and then a
64 x 64 depth image from one of them. Each builder returns a function that runs one step.
"""

import contextlib
import itertools
import json
import sys
import time
from pathlib import Path

import numpy as np


def draw_random_actions(*shape):
    return np.random.default_rng(0).uniform(-1, 1, (61, *shape, 4)).astype(np.float32)


def build_pursuit(scenario_path, num_envs):
    """Step through Gymnasium, which includes the mask, rules, state, resets and final frames."""
    from pursuit_sim.env import PursuitVectorEnv

    env = PursuitVectorEnv(num_envs, scenario_path)
    actions = itertools.cycle(draw_random_actions(num_envs))
    env.reset(seed=0)
    return lambda: (env.step(next(actions))[0]["depth"], env.state())[0]


def build_isaaclab(scenario_path, num_envs):
    """Step the same task with Pursuit's compiled controllers, without final frames."""
    import torch

    from pursuit_sim import load_scenario
    from pursuit_training.isaaclab import make_environment

    task = make_environment(load_scenario(scenario_path), num_envs).task
    task.cfg.auto_reset, task.cfg.compute_final_obs = True, False
    task.reset(seed=0)
    actions = itertools.cycle(torch.from_numpy(draw_random_actions(num_envs)))
    return lambda: task.step(next(actions))[0]["policy"]["depth"]


def build_crazyflow(scenario_path, num_envs):
    """Step physics and depth only: no mask, evader logic, rules, resets or contacts."""
    import crazyflow
    import jax.numpy as jnp
    from crazyflow.sim.sensors.depth import build_render_depth_fn
    from mujoco import mjtGeom

    sim = crazyflow.Sim(num_envs, 2, control=crazyflow.Control.body_rate, fused_mjx_model=True)
    world_body, scenario = sim.spec.worldbody, json.loads(Path(scenario_path).read_text())
    x, y, z = np.array(scenario["room"]["size"]) / 2
    for side in (-1, 1):  # a ray test is cheaper for a plane than for a box
        across_x = {"pos": [side * x, 0, z], "xyaxes": [0, -side, 0, 0, 0, 1], "size": [y, z, 1]}
        across_y = {"pos": [0, side * y, z], "xyaxes": [side, 0, 0, 0, 0, 1], "size": [x, z, 1]}
        for wall in (across_x, across_y):
            world_body.add_geom(type=mjtGeom.mjGEOM_PLANE, **wall)
    for box in scenario["obstacles"]:
        world_body.add_geom(
            type=mjtGeom.mjGEOM_BOX, pos=box["center"], size=np.array(box["size"]) / 2
        )
    sim.spec.body("drone_fused:0").add_camera(name="depth", xyaxes=[0, -1, 0, 0, 0, 1])
    sim.spec.body("drone_fused:1").add_geom(type=mjtGeom.mjGEOM_BOX, size=[0.05, 0.05, 0.015])
    for geom in sim.spec.geoms:
        geom.contype = geom.conaffinity = 0
    sim.build_mjx()

    start_positions = sim.data.states.pos.at[:].set(jnp.array([[-2.2, 0.0, 1.0], [-1.8, 0.0, 1.0]]))
    sim.data = sim.data.replace(states=sim.data.states.replace(pos=start_positions))
    # Group 0 excludes the drones' meshes.
    camera, visible_groups = sim.mj_model.camera("depth").id, (1, 0, 0, 0, 0, 0, 0, 0)
    render = build_render_depth_fn(sim.mjx_model, camera, (64, 64), visible_groups)
    scale, offset = [np.pi, np.pi, np.pi, 0.4], [0, 0, 0, 0.4]  # body rates in rad/s, thrust in N
    rates_and_thrusts = draw_random_actions(num_envs, 2) * scale + offset
    commands = itertools.cycle(list(jnp.asarray(rates_and_thrusts)))

    def step():
        sim.body_rate_control(next(commands))
        sim.step(20)
        return render(sim).block_until_ready()

    return step


BUILDERS = {"pursuit": build_pursuit, "isaaclab": build_isaaclab, "crazyflow": build_crazyflow}


def main(name, scenario_path, num_envs):
    num_envs = int(num_envs)
    with contextlib.redirect_stdout(sys.stderr):
        step = BUILDERS[name](scenario_path, num_envs)
    # JAX compiles again for the second step.
    for _ in range(2):
        depth = np.asarray(step())
    assert depth.shape == (num_envs, 64, 64)
    assert depth.std() > 0, "the images are blank"
    print("ready", flush=True)

    for seconds in sys.stdin:  # one line per time slice
        step_count, start_time = 0, time.perf_counter()
        while not step_count or time.perf_counter() - start_time < float(seconds):
            step()
            step_count += 1
        print(step_count * num_envs / (time.perf_counter() - start_time), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
