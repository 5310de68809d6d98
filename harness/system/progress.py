"""Progress on stderr: a live line on a terminal, plain lines elsewhere."""

import time
from contextlib import suppress
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from harness.errors import discard_output

_PLAIN_INTERVAL = 15


class PipeSafeConsole(Console):
    def on_broken_pipe(self) -> None:
        """The work goes on when a reader such as `head` leaves. Rich would end the program."""
        discard_output(self.file)


class Progress:
    def __init__(self) -> None:
        self._console = PipeSafeConsole(stderr=True, highlight=False, markup=False, emoji=False)
        self._spinner = Spinner("dots")
        self._live = Live(self._spinner, console=self._console, auto_refresh=False, transient=True)
        self._is_live = self._console.is_terminal and not self._console.is_dumb_terminal
        self._last_plain = time.monotonic()

    def __enter__(self) -> Self:
        if self._is_live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_live:
            self._live.stop()

    def say(self, message: str) -> None:
        """Prints a line that stays."""
        self._show("")
        # A log on a full disk must not end the run in place of the real error.
        with suppress(OSError):
            self._console.print(message, soft_wrap=True)
        self._last_plain = time.monotonic()

    def update(self, line: str, is_first: bool = False) -> None:
        """Shows a line that the next one replaces. Where that cannot be done, only some are shown."""
        if self._is_live:
            self._show(line)
        elif is_first or time.monotonic() - self._last_plain >= _PLAIN_INTERVAL:
            self.say(line)

    def _show(self, line: str) -> None:
        # Drawn only between rounds: a timer's redrawing would disturb the timings.
        if self._is_live:
            self._spinner.text = Text(line)
            self._live.refresh()


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60:02} min"
