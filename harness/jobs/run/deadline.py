"""Reads `--deadline`."""

import math
import re
from datetime import datetime, timedelta

from harness.errors import InputError
from harness.suite.values import parse_duration


def seconds_until(deadline: str | float, now: datetime | None = None) -> float:
    """`deadline` is a duration, the next time that the clock shows HH:MM, or an ISO date and time."""
    now = now or datetime.now()
    text = str(deadline).strip()
    try:
        if clock := re.fullmatch(r"(\d\d?):(\d\d)", text):
            moment = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
            if moment <= now:
                moment += timedelta(days=1)
            # Timestamps, so that a night on which the clocks change keeps its real length.
            seconds = moment.timestamp() - now.timestamp()
        elif re.match(r"\d{4}-\d\d-\d\d", text):
            seconds = datetime.fromisoformat(text).timestamp() - now.timestamp()
        else:
            seconds = float(parse_duration(text))
    except ValueError:
        raise InputError(
            f"--deadline: cannot read {text!r}; write a duration such as 8h, or a time such as 06:30"
        ) from None
    if not 0 < seconds < math.inf:
        raise InputError(f"--deadline: {text} is not in the future")
    return seconds
