"""The leader's side of a run: budget, checkpoints, TensorBoard curves and callbacks."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from pursuit_sim.utils.errors import RunError
from pursuit_training.artifacts import checkpoints
from pursuit_training.artifacts.policy_protection import back_up_policy
from pursuit_training.artifacts.run_directory import Budget, RunDirectory
from pursuit_training.distributed.launcher import ConnectLeader
from pursuit_training.learning.algorithms.base import Learner, NonFiniteError
from pursuit_training.learning.envs.skrl_wrapper import BatchedEnvironment
from pursuit_training.learning.skrl_api import SummaryWriter
from pursuit_training.task.episode_statistics import (
    CAPTURE_RATE,
    FOLLOW_FRACTION,
    INTERVENTION_RATE,
    find_statistics,
)

MetricsCallback = Callable[[int, dict[str, float]], object]

# A report is due after this time or this fraction of the budget, whichever comes first.
_REPORT_SECONDS, _REPORT_FRACTION = 1.0, 0.02


@dataclass(frozen=True)
class Status:
    """The progress of a run."""

    steps: int
    seconds: float
    progress: float  # fraction of the budget
    metrics: dict[str, float]  # of recent training episodes, by TensorBoard tag

    @property
    def capture_rate(self) -> float | None:
        return self.metrics.get(CAPTURE_RATE)

    @property
    def follow_fraction(self) -> float | None:
        return self.metrics.get(FOLLOW_FRACTION)

    @property
    def intervention_rate(self) -> float | None:
        return self.metrics.get(INTERVENTION_RATE)

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.seconds if self.seconds else 0.0


class TrainingLoop:
    """Trains `agent` within `budget`, and writes its checkpoints and curves to `directory`.

    An exception in `on_metrics` stops training normally, and is stored in `callback_error`.
    """

    def __init__(
        self,
        agent: Learner,
        budget: Budget,
        directory: RunDirectory,
        checkpoint_seconds: float,
        on_status: Callable[[Status], None] | None = None,
        on_metrics: MetricsCallback | None = None,
    ) -> None:
        self.agent = agent
        self.callback_error: BaseException | None = None
        self._budget, self._directory = budget, directory
        self._checkpoint_seconds = checkpoint_seconds
        self._on_status, self._on_metrics = on_status, on_metrics
        self._episode_metrics: dict[str, float] = {}
        self._seconds, self._logged_steps = 0.0, 0

    def restore_checkpoint(self) -> None:
        _, self._seconds = checkpoints.load_newest(self._directory, self.agent.load_state_dict)

    def get_status(self) -> Status:
        steps, seconds = self.agent.steps, self._seconds
        progress = self._budget.get_progress(steps, seconds)
        return Status(steps, seconds, progress, self._episode_metrics)

    def run_training(self, connect_leader: ConnectLeader, should_stop: Callable[[], bool]) -> None:
        """Train until the budget is spent or `should_stop()` is true, and save a checkpoint."""
        if self.get_status().progress < 1:
            back_up_policy(self._directory)
            self._save_checkpoint()
            with connect_leader(self.agent) as env:
                self._run_updates(env, should_stop)

    def _run_updates(self, env: BatchedEnvironment, should_stop: Callable[[], bool]) -> None:
        agent = self.agent
        start_time = time.monotonic() - self._seconds
        checkpoint_time = report_time = self._seconds
        next_report_progress = 0.0

        def should_continue() -> bool:
            nonlocal checkpoint_time, report_time, next_report_progress
            self._seconds = now = time.monotonic() - start_time
            agent.progress = self._budget.get_progress(agent.steps, now)
            if now - checkpoint_time >= self._checkpoint_seconds:
                checkpoint_time = now
                self._save_checkpoint()
            if (
                now - report_time >= _REPORT_SECONDS
                or agent.progress >= next_report_progress
                or (self._on_metrics is not None and agent.steps > self._logged_steps)
            ):
                report_time, next_report_progress = now, agent.progress + _REPORT_FRACTION
                self._report_progress(env)
            return agent.progress < 1 and self.callback_error is None and not should_stop()

        with closing(_open_writer(self._directory.curves_directory, agent.steps)) as agent.writer:
            self._logged_steps = agent.steps
            try:
                agent.learn(env, should_continue)
                self._save_checkpoint()
            except NonFiniteError as error:
                checkpoint_path = checkpoints.list_checkpoints(self._directory)[-1]
                raise RunError(
                    f"training turned non-finite after {agent.steps:,} steps ({error}) and has "
                    f"stopped. The last good checkpoint is {checkpoint_path}; "
                    "a lower learning_rate may help"
                ) from None
            self._report_progress(env)

    def _save_checkpoint(self) -> None:
        self.agent.require_finite()
        checkpoints.save_checkpoint(self._directory, self.agent.state_dict(), self._seconds)

    def _report_progress(self, env: BatchedEnvironment) -> None:
        self._episode_metrics = find_statistics(env._env).get_metrics()
        status = self.get_status()
        if status.steps > self._logged_steps:
            self._logged_steps = status.steps
            self._log_metrics(status)
        if self._on_status:
            self._on_status(status)

    def _log_metrics(self, status: Status) -> None:
        """Send the mean of each scalar since the last call to TensorBoard and `on_metrics`."""
        agent = self.agent
        metrics = {tag: float(np.mean(values)) for tag, values in agent.tracking_data.items()}
        agent.tracking_data.clear()
        metrics |= status.metrics
        metrics["Time / Seconds"] = status.seconds
        metrics["Time / Steps per second"] = status.steps_per_second
        for tag, value in metrics.items():
            agent.writer.add_scalar(tag=tag, value=value, timestep=status.steps)
        agent.writer.flush()
        if self._on_metrics is not None:
            try:
                self._on_metrics(status.steps, metrics)
            except BaseException as error:  # SystemExit too: `train` re-raises it after saving
                self.callback_error = error


def _open_writer(directory: Path, steps: int) -> SummaryWriter:
    writer = SummaryWriter(str(directory))
    # Makes TensorBoard drop the points that a killed run wrote after its last checkpoint.
    restart = Event(step=steps + 1, session_log=SessionLog(status=SessionLog.START))
    writer._event_file_writer.add_event(restart)
    return writer
