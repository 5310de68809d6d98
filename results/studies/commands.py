"""Runs the command line for a study."""

import subprocess
import sys


def tunebench(*arguments: object) -> str:
    command = [sys.executable, "-m", "harness", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
