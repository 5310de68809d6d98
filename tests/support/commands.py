"""Running the real command line."""

import json
import subprocess
import sys
import textwrap

from harness.store.folder import RunFolder
from harness.store.trials import read_records
from tests.support.warm import run_command

COMMAND = [sys.executable, "-m", "harness"]


def tunebench(*arguments, status=0, cwd=None, env=None, warm=None):
    words = list(map(str, arguments))
    if env is None:
        done = subprocess.CompletedProcess(words, *run_command(words, cwd, warm=warm))
    else:
        done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, check=False, cwd=cwd, env=env)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def report_of(*arguments):
    return json.loads(tunebench("report", *arguments, "--format", "json").stdout)


def trials_by_cell(run, target=None):
    folder = RunFolder(run)
    groups = [group.key for group in folder.manifest().groups if target in (None, group.target)]
    cells = [cell for cell in folder.manifest().cells if cell.group in groups]
    return {(cell.model, cell.seed): read_records(folder.trials_path(cell.key)) for cell in cells}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path
