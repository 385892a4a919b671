"""The subprocess of `tracker`: print each motion-capture frame, or an error, as a line of JSON.

It is a separate process because `motioncapture.connect` holds the GIL, and blocks indefinitely if
the system does not respond.
"""

import json
import os
import socket
import sys
from urllib.parse import parse_qsl, urlparse

import motioncapture

output = os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the library also writes to stdout
source = urlparse(sys.argv[1])
options = dict(parse_qsl(source.query)) | ({"hostname": source.netloc} if source.netloc else {})
try:
    if source.scheme == "optitrack" and source.hostname:  # the library needs an IP address
        options["hostname"] = socket.gethostbyname(source.hostname)
    system = motioncapture.connect(source.scheme, options)
    while True:
        system.waitForNextFrame()
        bodies = {
            name: [
                *body.position.tolist(),
                *(getattr(body.rotation, component) for component in "wxyz"),
            ]
            for name, body in system.rigidBodies.items()
        }
        print(json.dumps(bodies), file=output, flush=True)
except (RuntimeError, socket.gaierror) as error:
    print(json.dumps(str(error)), file=output, flush=True)
