"""Execution of the policy's commands during an episode."""

import time
from collections.abc import Callable

from numpy.typing import ArrayLike

from pursuit_deploy.flight.messages import Command, Phase
from pursuit_deploy.flight.vehicle.failsafe import AbortError
from pursuit_deploy.flight.vehicle.position_controller import Plan
from pursuit_deploy.logs import schema
from pursuit_deploy.logs.writer import DroneLog
from pursuit_sim.constants import CONTROL_DT, MAX_LOST_FRAMES, GuardViolation

_FRAME_TIMEOUT = (MAX_LOST_FRAMES + 1) * CONTROL_DT
_STALE_FRAME_REASON = f"no fresh frame arrives within {1000 * _FRAME_TIMEOUT:.0f} ms"

# As `Commander.send_action`: it returns the violation that ends the episode, or raises AbortError.
ActionSender = Callable[[ArrayLike, bool, float | None], GuardViolation]


class PolicyController:
    """Calls `brake` on a guard violation and `land` on a fault. Use under the vehicle's lock."""

    def __init__(
        self,
        send_action: ActionSender,
        log: DroneLog,
        brake: Callable[[], None],
        land: Callable[[str], None],
    ) -> None:
        self._send_action, self._log, self._brake, self._land = send_action, log, brake, land
        self.violation = GuardViolation.NONE  # that ended the last episode
        self._episode_index = -1
        self._command: Command | None = None
        self._frame_stamp = self._sent_at = time.monotonic()

    @property
    def has_command(self) -> bool:
        """Whether the current episode's first command has arrived."""
        return self._command is not None

    def start_episode(self, episode_index: int, hold_plan: Plan) -> Plan:
        """Return the episode's plan, which follows `hold_plan` until the first command."""
        self._episode_index, self._command = episode_index, None
        self.violation = GuardViolation.NONE
        self._frame_stamp = time.monotonic() - 1e-3
        return self._run_episode(hold_plan)

    def on_command(self, command: Command) -> None:
        is_current = command.episode_index == self._episode_index
        # A stamp that is not newer is a repeated frame, which must not reset the frame timeout.
        if is_current and self._frame_stamp < command.stamp <= time.monotonic():
            is_first = self._command is None
            self._command, self._frame_stamp = command, command.stamp
            self._send_command(command, is_first, record_latency=True)

    def _run_episode(self, hold_plan: Plan) -> Plan:
        while True:
            now = time.monotonic()
            if now - self._frame_stamp > _FRAME_TIMEOUT:
                self._abort_episode(_STALE_FRAME_REASON)
            elif self._command is None:
                next(hold_plan)
            elif now - self._sent_at > 1.25 * CONTROL_DT:
                # Repeat the last action, as training does for a lost frame.
                self._send_command(self._command, is_first=False, record_latency=False)
            yield Phase.PURSUE

    def _send_command(self, command: Command, is_first: bool, record_latency: bool) -> None:
        now = self._sent_at = time.monotonic()
        if now - command.stamp > _FRAME_TIMEOUT:
            self._abort_episode(_STALE_FRAME_REASON)
            return
        frame_stamp = command.stamp if record_latency else None
        try:
            self.violation = self._send_action(command.action, is_first, frame_stamp)
        except AbortError as error:
            self._abort_episode(str(error))
            return
        if self.violation == GuardViolation.NON_FINITE:
            self._land("the policy's action is not finite")
        elif self.violation:
            self._brake()

    def _abort_episode(self, failure: str) -> None:
        """Land, because the frame or the drone's state is too old for the guard's prediction."""
        self.violation = GuardViolation.STALE_FRAME
        self._log.add_message(
            schema.EVENT_TOPIC, kind=schema.GUARD_EVENT, reason=self.violation.name.lower()
        )
        self._land(failure)
