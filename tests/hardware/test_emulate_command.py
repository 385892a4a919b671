import json
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import COMMAND
from pursuit_hardware.emulator.client import EmulatorClient


@pytest.mark.realtime
def test_plain_cflib_script_flies_evader_of_emulated_pair():
    options = ["--drones", "2", "--fault", "evader:pose-jump=1", "--port", "0", "--json"]
    with subprocess.Popen([*COMMAND, "emulate", *options], stdout=subprocess.PIPE) as emulator:
        try:
            uris = json.loads(emulator.stdout.readline())
            pursuer, evader = EmulatorClient(uris["uri"]), EmulatorClient(uris["evader_uri"])
            script = Path(__file__).with_name("plain_cflib_flight.py")
            output = subprocess.check_output([sys.executable, script, evader.uri], timeout=60)
            pursuer_truth, truth, frame = pursuer.truth(), evader.truth(), evader.watch()
            port, evader_port = (int(uri.rpartition(":")[2]) for uri in uris.values())
        finally:
            emulator.terminate()
    assert float(output) == pytest.approx(0.3, abs=0.12)
    assert (truth["grounded"], truth["contact"], emulator.returncode) == (True, None, 0)
    assert (evader_port, truth["role"], pursuer_truth["role"]) == (port + 1, "evader", "pursuer")
    assert truth["hardest_landing"] > 0.1 > pursuer_truth["hardest_landing"]
    assert frame["cf"][0] == pytest.approx(pursuer_truth["position"][0], abs=0.01)
    assert frame["evader"][0] == pytest.approx(truth["position"][0] + 1, abs=0.01)
