"""What stored records carry beside their content: a format and a time."""

from datetime import datetime

from pydantic import BaseModel

RUN_FORMAT = 2


def now() -> datetime:
    return datetime.now().astimezone()


class Versioned(BaseModel):
    format: int = RUN_FORMAT
