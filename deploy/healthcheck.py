"""Exits with 0 if this container's service can work, and otherwise says why not. The image has no curl."""

import os
import sys
from http.client import HTTPConnection

# Not urllib, which would send this to a proxy that the environment names.
monitor = HTTPConnection("127.0.0.1", int(os.environ["HEADRACE_MONITOR_PORT"]), timeout=8)
try:
    monitor.request("GET", "/health")
    answer = monitor.getresponse()
except OSError as error:
    sys.exit(f"The service does not answer: {error}.")
if answer.status != 200:
    sys.exit(answer.read().decode())
