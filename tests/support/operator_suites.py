"""Imports the cases of a public operator suite as a user's network is imported, and says how each ends."""

import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import InputError
from harness.networks.loading import load_network
from harness.suite import load_suite
from harness.system.workers import fork_server

_NAMES_OPERATOR = re.compile(r"(lacks the operator|the operator \S+ (is not supported|gives a shape|draws random))")
# The source itself cannot run or export these, or gives nothing that could be checked.
_UNUSABLE = ("PyTorch cannot run", "torch.export cannot trace", "could not be told from a right one")


@contextmanager
def suite_workers(suite):
    with fork_server() as workers:
        workers.preload("harness.networks.importing", suite.__name__)
        yield workers


def outcome(suite, name, device, workers):
    """`accepted`, `refused` by the operator's name, `unusable` or `wrong`, with the message."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "s.yaml").write_text(
            f"{{networks: [{suite.write_network(name, folder)}], models: random, budget: 99}}"
        )
        try:
            network, _ = load_network(load_suite(folder / "s.yaml"), 0, [device], workers)
        except InputError as error:
            message = str(error).partition("networks[0]: ")[2]
            if _NAMES_OPERATOR.search(message):
                return "refused", message
            return "unusable" if any(words in message for words in _UNUSABLE) else "wrong", message
        if omissions := network.recipe.omissions():
            return "wrong", "; ".join(omissions)
        disagreement = suite.disagreement(name, network.example().outputs.values())
        return ("unusable", disagreement) if disagreement else ("accepted", "")
