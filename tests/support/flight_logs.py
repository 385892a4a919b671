"""Stored flight logs, and synthetic ones written by the real log writer faster than real time."""

import json
import time
from collections import deque

import numpy as np
from mcap.reader import make_reader
from mcap.writer import Writer

from helpers import DATA
from pursuit_deploy.flight.messages import Frame
from pursuit_deploy.flight.vehicle.excitation import (
    EXCITATION_STEPS,
    build_envelope_scenario,
    compute_excitation_action,
)
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.writer import FlightLog
from pursuit_deploy.pilot import Pilot
from pursuit_hardware.emulator.dynamics import EmulatedBody
from pursuit_hardware.emulator.firmware.setpoints import Setpoint
from pursuit_hardware.telemetry import ActuationSample, Health, State, SupervisorFlags
from pursuit_sim import load_scenario
from pursuit_sim.constants import (
    CONTROL_DT,
    IMAGE_SIZE,
    PHYSICS_DT,
    GuardViolation,
    Mode,
    Outcome,
    Vertical,
)
from pursuit_sim.simulator import Simulator

STORED_LOG = DATA / "flight-format-1.mcap"  # 3 s of an emulated flight, without its policy
RELEASE_LOG = DATA / "release-0.3.0/flight.mcap"  # one episode of `pursuit hil flight-open`
NOMINAL_SCENARIO = load_scenario("flight-open")
_HOVER_POSITION = np.array([0.0, 0.0, 1.0])
_HOVER_STEPS = 75  # control steps before the manoeuvre
_BATTERY_VOLTS = 3.8
_TICKS_PER_TELEMETRY, _TICKS_PER_CONTROL_STEP = 5, 20
_PACKET_LOSS = 0.03


def write_identification_log(
    path, true_scenario, delay, excite=True, logged_signs=(1, 1, 1), rotor_strengths=1.0
):
    """Log the drone of `true_scenario`, flown as the nominal one, and return `path`.

    The sensors have noise and bias, the link has loss and jitter, and the drone's clock wraps.
    `delay` is the round trip in s. `logged_signs` multiply the logged rate setpoints only.
    """
    generator, body = np.random.default_rng(0), EmulatedBody(true_scenario)
    onboard, envelope_scenario = body.onboard, build_envelope_scenario(NOMINAL_SCENARIO)
    onboard.simulator.set_drone_state("pursuer", position=_HOVER_POSITION)
    onboard.set_rotor_strength(rotor_strengths)
    onboard.set_battery_volts(_BATTERY_VOLTS)
    lift = NOMINAL_SCENARIO.airframe.mass / true_scenario.airframe.mass
    uplink = deque([(0.0, Setpoint(Mode.POSITION, Vertical.HEIGHT, tuple(_HOVER_POSITION)))])
    delayed_states, log = deque(maxlen=1 + round(delay / 0.02)), FlightLog()
    metadata = {schema.POLICY_KEY: None, schema.ROOM_KEY: NOMINAL_SCENARIO.model_dump(mode="json")}
    log.open(path, metadata, None)
    for tick in range(_TICKS_PER_CONTROL_STEP * (_HOVER_STEPS + EXCITATION_STEPS)):
        now, drone_ms = tick * PHYSICS_DT, (2**24 - 5000 + 2 * tick) % 2**24
        while uplink and uplink[0][0] <= now + 1e-9:
            body.apply_setpoint(uplink.popleft()[1], True)
        body.step()
        if tick % _TICKS_PER_TELEMETRY:
            continue
        position, velocity_w, quaternion = body.get_estimate()
        rates_b = np.radians(onboard.gyro_deg) + generator.normal(0, 0.03, 3)
        acceleration_g = 1.03 * onboard.acceleration_g + generator.normal((0.01, -0.02, 0), 0.04)
        stamp = now + delay / 2 + generator.exponential(0.001)
        state = State(
            stamp, position, quaternion, velocity_w, rates_b, SupervisorFlags(0), drone_ms
        )
        delayed_states.append(state)
        if generator.random() > _PACKET_LOSS:
            motor_commands = onboard.motor_commands.copy()
            log.add_telemetry(state)
            log.add_telemetry(ActuationSample(stamp, acceleration_g, motor_commands, drone_ms))
        if tick % _TICKS_PER_CONTROL_STEP:
            continue
        log.add_telemetry(Health(stamp, _BATTERY_VOLTS, False, 0.0, True, 0.0))
        step = tick // _TICKS_PER_CONTROL_STEP - _HOVER_STEPS
        if not excite or step < 0:
            log.add_message(schema.POSITION_SETPOINT_TOPIC, now, position=_HOVER_POSITION, yaw=0.0)
            continue
        action = compute_excitation_action(
            envelope_scenario, step, delayed_states[0], _HOVER_POSITION, lift
        )
        command = envelope_scenario.action_scale.to_command(action)
        log.add_message(
            schema.RATE_SETPOINT_TOPIC, now, rates_b=command[:3] * logged_signs, thrust_n=command[3]
        )
        roll, pitch, yaw = np.degrees(command[:3])
        target = (roll, pitch, true_scenario.airframe.platform.to_thrust_field(command[3]))
        uplink.append((now + delay / 2, Setpoint(Mode.RATE, Vertical.THRUST, target, yaw)))
    log.close()
    assert log.error is None
    return path


def write_policy_log(path, policy, frame_count=12):
    """Log only the frames and actions of two episodes of `frame_count` frames each."""
    simulator, pilot, log = Simulator(policy.scenario, 1), Pilot(policy), FlightLog()
    metadata = {
        schema.POLICY_KEY: policy.metadata,
        schema.ROOM_KEY: policy.scenario.model_dump(mode="json"),
    }
    log.open(path, metadata, policy.content)
    stamp = time.monotonic()
    for episode_index in range(2):
        simulator.reset(episode_index)
        pilot.forget()
        for _ in range(frame_count):
            depth, mask = simulator.render()
            actions, stamp = pilot.act(depth, mask), stamp + CONTROL_DT
            log.add_message(schema.ACTION_TOPIC, stamp, engagement=episode_index, action=actions[0])
            log.add_frame(Frame(stamp, episode_index, depth[0], mask[0]))
            simulator.step(actions)
    log.close()
    return path


def write_pair_log(path, scenario_name, outcome, follow_fraction=None):
    """Log 4 s of two drones, of which episode 3 takes the time from 1 s to 2.96 s.

    The evader hovers at (1, 0, 1) m. The pursuer approaches it along x at 0.5 m/s, from 2 m away
    at 0 s, and stops at 3 s. One intervention is from 1.4 s to 1.8 s, and another lasts from 2.6 s
    until the episode ends. The evader reports a fault at 3.5 s.
    """
    log, level_quaternion = FlightLog(), np.array([1.0, 0.0, 0.0, 0.0])
    metadata = {
        schema.ROOM_KEY: load_scenario(scenario_name).model_dump(mode="json"),
        schema.EVADER_URI_KEY: "udp://127.0.0.1:19851",
    }
    log.open(path, metadata, None)
    depth = np.full((IMAGE_SIZE, IMAGE_SIZE), 3, np.float32)
    for step in range(100):
        stamp = step * CONTROL_DT
        pursuer_x = 0.5 * min(stamp, 3.0) - 1
        for drone_log, x, volts in ((log, pursuer_x, 4.0), (log.evader, 1.0, 3.7)):
            pose = np.array([x, 0.0, 1.0]), level_quaternion
            drone_log.add_telemetry(
                State(stamp, *pose, *np.zeros((2, 3)), SupervisorFlags(0), 40 * step)
            )
            drone_log.add_telemetry(Health(stamp, volts, False, 0.0, True, 0.0))
        if 25 <= step < 75:
            log.add_message(schema.ACTION_TOPIC, stamp, engagement=3, action=np.zeros(4))
            log.add_frame(Frame(stamp, 3, depth, np.eye(IMAGE_SIZE, dtype=np.uint8)))
    for drone_log in (log, log.evader):
        drone_log.add_message(schema.PHASE_TOPIC, 1.0, phase="pursuing")
    log.start_intervention(3, GuardViolation.ROOM, 1.4)
    log.end_intervention(1.8)
    log.end_intervention(1.9)
    log.start_intervention(3, GuardViolation.EVADER, 2.6)
    log.add_episode(3, Outcome[outcome], 0.52, 2, follow_fraction, 3.0)
    log.evader.add_message(schema.EVENT_TOPIC, 3.5, kind="land", reason="the battery is low")
    log.close()
    return path


def rewrite_log(source_path, path, transform=lambda topic, index, message: message, **metadata):
    """Copy a log with `metadata` replaced. `transform` edits a message, or drops it with None."""
    with source_path.open("rb") as source_file, path.open("wb") as file:
        reader, writer = make_reader(source_file), Writer(file)
        writer.start()
        overrides = {key: json.dumps(value) for key, value in metadata.items()}
        writer.add_metadata(
            schema.METADATA_RECORD, next(reader.iter_metadata()).metadata | overrides
        )
        for attachment in reader.iter_attachments():
            writer.add_attachment(0, 0, attachment.name, attachment.media_type, attachment.data)
        channel_ids, last_indices = {}, {}
        for _, channel, message in reader.iter_messages():
            topic = channel.topic
            if topic not in channel_ids:
                channel_ids[topic] = writer.register_channel(topic, "json", 0)
            last_indices[topic] = index = last_indices.get(topic, -1) + 1
            if (fields := transform(topic, index, json.loads(message.data))) is not None:
                data = json.dumps(fields).encode()
                writer.add_message(channel_ids[topic], message.log_time, data, 0)
        writer.finish()
    return path
