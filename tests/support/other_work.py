"""Work on this machine that is not a run's own."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

# It leaves its parent, since a run counts all of its descendants as its own work. It ends by itself within the hour.
_SCRIPT = """
import os, random, sys, time

if child := os.fork():
    sys.exit(print(child))
os.close(1)
longest_rest, ends = float(sys.argv[1]), time.monotonic() + 3600
while time.monotonic() < ends:
    until = time.monotonic() + random.uniform(0.05, 1)
    while time.monotonic() < until:
        pass
    time.sleep(random.uniform(0, longest_rest))
"""


@contextmanager
def other_work(longest_rest=0):
    """One process that spins for up to a second at a time, and rests in between."""
    process = int(subprocess.check_output([sys.executable, "-c", _SCRIPT, str(longest_rest)]))
    try:
        yield process
    finally:
        os.kill(process, signal.SIGKILL)
