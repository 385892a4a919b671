"""One or two emulated Crazyflies in a room, with their radios and faults, in simulated time."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pursuit_hardware.emulator.contact import describe_contact, describe_surface_contact
from pursuit_hardware.emulator.crazyflie import STEP_MS, EmulatedCrazyflie
from pursuit_hardware.emulator.environment.start_positions import (
    find_hover_position,
    find_pair_start_positions,
    find_start_position,
)
from pursuit_hardware.emulator.faults import ROLES, TRACKER_FAULTS, Fault
from pursuit_hardware.emulator.firmware.supervisor import Stage
from pursuit_hardware.emulator.radio import Address, Dongle, RadioLink, Transmission
from pursuit_hardware.telemetry import Float64Array
from pursuit_sim.config.platforms import CONTACT_DISTANCE
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.utils.errors import InputError

_MAX_PENDING_FAULTS = 4096
_WAKE_PERIOD_MS = 10


def _add_prefix(on_message: Callable[[str], None], prefix: str) -> Callable[[str], None]:
    return lambda message: on_message(prefix + message)


class EmulatedWorld:
    """`drones` are in the order of ROLES. `on_message` receives stages, contacts and warnings.

    `drone_count` defaults to 2 for a pair scenario. The drones share a dongle unless
    `radio_count` is 2. With one drone, a scenario's tracked evader hovers at a fixed position.
    """

    def __init__(
        self,
        scenario: Scenario,
        lighthouse: bool = True,
        faults: Iterable[Fault] = (),
        on_message: Callable[[str], None] = print,
        drone_count: int | None = None,
        radio_count: int = 1,
    ) -> None:
        if drone_count is None:
            drone_count = 2 if scenario.is_pair else 1
        if not 1 <= radio_count <= drone_count <= len(ROLES):
            raise InputError(
                f"the emulator has 1 or 2 drones and at most one radio for each, not "
                f"{drone_count} and {radio_count}"
            )
        self.scenario, self._is_pair = scenario, drone_count == 2
        self._pending_faults: list[tuple[int, Fault]] = []  # each with the index of its drone
        for fault in faults:
            self.schedule_fault(fault)
        start_positions = (
            list(find_pair_start_positions(scenario))
            if self._is_pair
            else [find_start_position(scenario)]
        )
        self.drones = [
            EmulatedCrazyflie(
                scenario,
                lighthouse,
                _add_prefix(on_message, f"{ROLES[index]}: " if self._is_pair else ""),
                position,
                seed=index,
            )
            for index, position in enumerate(start_positions)
        ]
        self._links = [RadioLink(drone, seed=index) for index, drone in enumerate(self.drones)]
        self._dongles = [Dongle(self._links[index::radio_count]) for index in range(radio_count)]
        self.now_ms = 0
        self._take_off_times = [math.inf] * drone_count
        self._contacts: list[str | None] = [None] * drone_count  # the first of each drone
        self._evader_position: Float64Array | None = None
        if self._is_pair:
            self._evader_position = self.drones[1].onboard.position  # a view that follows it
            self._apply_wakes()  # compiles the kernel, which would stall a real-time step
        elif scenario.evader.tracked:
            self._evader_position = find_hover_position(scenario, start_positions[0])
        self._separation = self._min_separation = math.inf
        self._update_contacts()

    @property
    def now(self) -> float:
        return self.now_ms / 1000

    def send_packet(self, drone_index: int, packet: bytes, sender: Address) -> None:
        """Queue a packet from the host at `sender`, which then receives the drone's packets."""
        self._links[drone_index].send_to_drone(packet, sender, self.now)

    def schedule_fault(self, fault: Fault, default_index: int = 0) -> None:
        """Schedule `fault` for the drone of its role, or else for drone `default_index`."""
        index = ROLES.index(fault.role) if fault.role else default_index
        if index and not self._is_pair:
            raise InputError(
                f"the fault `{fault.role}:{fault.name}` needs two drones, and this emulator has one"
            )
        self._pending_faults = [*self._pending_faults[-_MAX_PENDING_FAULTS:], (index, fault)]

    def step(self) -> list[tuple[int, Transmission]]:
        """Advance by STEP_MS. Return the packets that reach a host, each with its drone's index."""
        self.now_ms += STEP_MS
        now = self.now
        if self._is_pair and self.now_ms % _WAKE_PERIOD_MS == 0:
            self._apply_wakes()
        for index in range(len(self.drones)):
            self._step_drone(index)
        self._update_contacts()
        if self._pending_faults:
            self._start_due_faults()
        for dongle in self._dongles:
            dongle.run_exchanges(now)
        return [
            (index, transmission)
            for index, link in enumerate(self._links)
            for transmission in link.deliver_packets(now)
        ]

    def _apply_wakes(self) -> None:
        pursuer, evader = self.drones
        pursuer.onboard.apply_wake(evader.onboard)
        evader.onboard.apply_wake(pursuer.onboard)

    def _step_drone(self, index: int) -> None:
        drone = self.drones[index]
        previous_stage = drone.supervisor.stage
        drone.step()
        if self._take_off_times[index] == math.inf and not drone.onboard.is_grounded:
            self._take_off_times[index] = self.now
        stage = drone.supervisor.stage
        # The firmware passes through FREE_FALL whenever it locks, also on the floor.
        if stage != previous_stage and not (stage == Stage.FREE_FALL and drone.onboard.is_grounded):
            drone.on_message(stage.name.lower().replace("_", " "))

    def _update_contacts(self) -> None:
        if self._evader_position is not None:
            pursuer_position = self.drones[0].onboard.position
            self._separation = math.dist(pursuer_position.tolist(), self._evader_position.tolist())
            self._min_separation = min(self._min_separation, self._separation)
        is_colliding = self._separation < CONTACT_DISTANCE
        for index, drone in enumerate(self.drones):
            if is_colliding and self._is_pair:
                drone.faults["thrust"] = 0.0  # the propellers strike each other
            if self._contacts[index]:
                continue
            contact = describe_surface_contact(self.scenario, drone.onboard)
            if is_colliding and not contact:
                contact = describe_contact(f"the {ROLES[1 - index]}", drone.onboard.position)
            if contact:
                self._contacts[index] = contact
                drone.on_message(f"contact with {contact}")

    def _start_due_faults(self) -> None:
        for index, fault in list(self._pending_faults):
            delay = fault.start_seconds
            if delay is None or self.now >= self._take_off_times[index] + delay:
                self._pending_faults.remove((index, fault))
                for drone in self.drones if fault.name in TRACKER_FAULTS else [self.drones[index]]:
                    drone.faults[fault.name] = fault.value

    def measure_tracker_frame(self) -> dict[str, list[float]]:
        """Return each visible drone's x, y, z and quaternion by role, in the tracker's axes."""
        pursuer = self.drones[0]
        poses = [drone.measure_pose() for drone in self.drones]
        if self._evader_position is not None and not self._is_pair:
            pose = pursuer.body.to_tracker_frame(self._evader_position, np.array([1.0, 0, 0, 0]))
            poses.append(pursuer.positioning.add_noise(*pose))
        return {
            role: pursuer.positioning.to_tracker_axes(measured_pose)
            for role, measured_pose in zip(ROLES, poses, strict=False)
            if measured_pose is not None
        }

    def get_ground_truth(self, drone_index: int) -> dict[str, Any]:
        """Return the values that `EmulatorClient.truth` documents."""
        drone, has_evader = self.drones[drone_index], self._evader_position is not None
        onboard, hand = drone.onboard, drone.body.hand
        return {
            "role": ROLES[drone_index],
            "stage": drone.supervisor.stage.name.lower(),
            "motors": onboard.motor_commands.tolist(),
            "contact": self._contacts[drone_index],
            "mode": int(onboard.mode),
            "position": onboard.position.tolist(),
            "velocity_w": onboard.velocity_w.tolist(),
            "grounded": bool(onboard.is_grounded and not hand),
            "carrying": bool(hand and hand.is_moving),
            "hardest_landing": float(onboard.max_touchdown_speed),
            "touched": bool(onboard.has_touched),
            "separation": self._separation if has_evader else None,
            "min_separation": self._min_separation if has_evader else None,
        }
