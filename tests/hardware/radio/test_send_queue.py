"""The queue between the control loop and cflib."""

import threading

from helpers import wait_until
from pursuit_hardware.radio.send_queue import SendQueue


def test_blocked_send_does_not_block_caller():
    send_queue, unblocked, sent_packets = SendQueue(), threading.Event(), []
    send_queue.put_packet("setpoint", lambda: (sent_packets.append("blocked"), unblocked.wait()))
    wait_until(lambda: sent_packets)
    for number in range(100):
        send_queue.put_packet("setpoint", lambda number=number: sent_packets.append(number))
    unblocked.set()
    assert wait_until(lambda: sent_packets[1:]) == [99]
    send_queue.close()
