"""Times libraries of different runs side by side."""

from collections.abc import Callable, Mapping

from harness.analysis.latency import Latency, latencies_in_turns
from harness.measure.networks import LocalNetworks
from harness.measure.turns import as_turns, take_turns
from harness.runtimes.base import Runtime
from harness.store.final_timings import Turns
from harness.system.workers import ForkServer, fork_server

Libraries = Mapping[str, Callable[[], Runtime]]
_PROCESSES, _ROUNDS = 7, 6


def _turns(libraries: Libraries) -> Turns:
    # The processes of one server share a memory layout, so they would all be lucky or unlucky together.
    with fork_server() as workers, LocalNetworks(workers) as loaded:
        workers.preload("harness.jobs.run.finish.networks")
        for name, create in libraries.items():
            outputs, _ = loaded.load(name, create)
            if mismatch := create().network.mismatch(outputs)[1]:
                raise RuntimeError(f"{name}: {mismatch}")
        return as_turns(libraries, take_turns(libraries, loaded.turn, _ROUNDS))


def time_in_turns(libraries: Libraries, workers: ForkServer) -> dict[str, Latency]:
    for create in libraries.values():
        workers.call(create().prepare)
    return latencies_in_turns([_turns(libraries) for _ in range(_PROCESSES)])
