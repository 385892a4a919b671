"""The node through which tests publish, subscribe and call services."""

import threading
import uuid
from contextlib import contextmanager

from pursuit_nodes.node import BEST_EFFORT
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_srvs.srv import Trigger

from helpers import wait_until


class Probe(Node):
    """A context manager that spins in a thread. Each instance has a unique namespace."""

    def __init__(self):
        super().__init__("probe", namespace=f"test_{uuid.uuid4().hex[:6]}")
        self._node_executor, self._stop_requested = SingleThreadedExecutor(), threading.Event()
        self._node_executor.add_node(self)
        self._thread = threading.Thread(target=self._spin_until_stopped)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop_requested.set()
        self._thread.join()
        self._node_executor.shutdown()
        self.destroy_node()

    def _spin_until_stopped(self):
        while not self._stop_requested.is_set():
            self._node_executor.spin_once(0.05)

    def collect_messages(self, message_type, topic, qos=BEST_EFFORT):
        """Subscribe, and return a list to which each received message is appended."""
        messages = []
        self.create_subscription(message_type, topic, messages.append, qos)
        return messages

    @contextmanager
    def limit_subscriptions(self):
        """On exit, destroy the block's subscriptions, which would take CPU time from a flight."""
        previous = set(self.subscriptions)
        yield
        created = set(self.subscriptions) - previous

        def destroy_subscriptions():
            for subscription in created:
                self.destroy_subscription(subscription)

        wait_until(self._node_executor.create_task(destroy_subscriptions).done)

    def call_service(self, service):
        """Call a Trigger service, and return (success, message)."""
        client = self.create_client(Trigger, service)
        wait_until(client.service_is_ready, 90)
        future = client.call_async(Trigger.Request())
        wait_until(future.done)
        return future.result().success, future.result().message
