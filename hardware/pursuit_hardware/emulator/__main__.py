"""The subprocess of `client.emulator_process`.

Read the configuration from stdin, print the URIs or an error, and serve until stdin is closed.
"""

import gc
import json
import sys
import threading

from pursuit_hardware.emulator.faults import Fault
from pursuit_hardware.emulator.server import EmulatorServer
from pursuit_hardware.emulator.world import EmulatedWorld
from pursuit_sim.config.scenario import Scenario
from pursuit_sim.utils.errors import InputError

config = json.loads(sys.stdin.readline())
faults = [Fault(**fault) for fault in config["faults"]]
scenario = Scenario.model_validate(config["scenario"])
try:
    world = EmulatedWorld(
        scenario, faults=faults, on_message=lambda text: None, **config["options"]
    )
except InputError as error:
    print(json.dumps({"error": str(error)}), flush=True)
    sys.exit(2)
server = EmulatorServer(world, 0)
gc.freeze()  # a full garbage collection over the libraries' objects would stall the radio
print(json.dumps({"uri": server.uri, "evader_uri": server.evader_uri}), flush=True)
stdin_reader = threading.Thread(target=sys.stdin.read, daemon=True)
stdin_reader.start()
server.serve_while(stdin_reader.is_alive)
