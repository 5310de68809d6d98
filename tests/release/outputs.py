"""Today's JSON, beside what a release printed."""

import json

from tests.support.commands import tunebench


def printed(*arguments):
    return json.loads(tunebench(*arguments).stdout)


def lacking(old, new, place=""):
    """The keys of `old` that `new` lacks, at any depth, each with the key above it."""
    if isinstance(old, list) and old and isinstance(old[0], dict):
        return lacking(old[0], new[0], place) if new else {place}
    if not isinstance(old, dict):
        return set()
    missing = {f"{place}.{key}" for key in old.keys() - new.keys()}
    return missing.union(*(lacking(old[key], new[key], key) for key in old.keys() & new.keys()))
