"""The contacts of emulated drones, from the emulator's ground truth."""

from collections.abc import Callable, Sequence

from pursuit_deploy.flight.vehicle.state_machine import Vehicle
from pursuit_deploy.logs import schema
from pursuit_hardware.emulator.client import EmulatorClient
from pursuit_hardware.radio.uri import is_emulated
from pursuit_hardware.telemetry import EMULATOR_PARAMETER


class ContactMonitor:
    """Calls `fail_flight` on a contact, even after landing: a real drone would have crashed.

    `contacts` describes each drone's first contact. One between the two drones appears once.
    """

    def __init__(self, vehicles: Sequence[Vehicle], fail_flight: Callable[[str], None]) -> None:
        self._fail_flight, self._is_pair = fail_flight, len(vehicles) > 1
        self._clients = {
            vehicle: EmulatorClient(vehicle.link.uri)
            for vehicle in vehicles
            if is_emulated(vehicle.link.uri) and vehicle.link.get_parameter(EMULATOR_PARAMETER)
        }
        self.contacts: list[str] = []
        self._has_mutual_contact = False

    def poll_emulators(self) -> None:
        for vehicle, client in list(self._clients.items()):
            try:
                contact = client.truth()["contact"]
            except OSError:
                self._clients.pop(vehicle).close()
                self._fail_flight("the emulator does not respond")
                continue
            if contact:
                self._clients.pop(vehicle).close()
                self._record_contact(vehicle, contact)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _record_contact(self, vehicle: Vehicle, contact: str) -> None:
        is_mutual = contact.startswith(("the pursuer", "the evader"))
        if is_mutual and self._has_mutual_contact:
            return
        self._has_mutual_contact |= is_mutual
        self.contacts.append(contact)
        vehicle.log.add_message(schema.EVENT_TOPIC, kind=schema.CONTACT_EVENT, reason=contact)
        subject = vehicle.role if self._is_pair else "drone"
        self._fail_flight(f"the emulated {subject} touched {contact}")
