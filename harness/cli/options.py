"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
SuiteName = Annotated[str, Argument(metavar="SUITE", help="A YAML file, or a bundled name such as quick.")]
Plugins = Annotated[list[Path] | None, Option("--plugin", metavar="FILE", help="A Python file of your own.")]
