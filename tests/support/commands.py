"""Running the real command line."""

import json
import subprocess
import sys
import textwrap

COMMAND = [sys.executable, "-m", "harness"]


def tunebench(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def report_of(*arguments):
    return json.loads(tunebench("report", *arguments, "--format", "json").stdout)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path
