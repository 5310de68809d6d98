"""A short digest of any values that JSON can hold."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda part: part.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
