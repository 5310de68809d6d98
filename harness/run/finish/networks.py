"""Compiles a group's tuned networks and baselines, and has them timed together."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness.machine import this_machine
from harness.measure.clock import Clock
from harness.measure.networks import DeviceNetworks, LoadedNetworks, LocalNetworks
from harness.measure.remote import make_link
from harness.run.finish.stage import FinishJob
from harness.run.finish.turns import Timed, TurnTimer
from harness.runtimes.base import Deployment, Runtime
from harness.runtimes.tvm_library import TvmLibrary
from harness.store.records import COPY, Finish, NetworkTiming
from harness.store.trials import fastest
from harness.workers import ForkServer

_COMPILE_SECONDS = 3600


def _prepare(create: Callable[[], Runtime]) -> None:
    create().prepare()


def _compile(workers: ForkServer, network: Timed) -> None:
    with network.attempt("compile"):
        workers.call(_prepare, network.create, timeout=_COMPILE_SECONDS)


def _open(own: Deployment, workers: ForkServer) -> LoadedNetworks:
    if not (own.rpc or own.device.is_gpu):
        return LocalNetworks(workers)
    link = make_link(workers, own.device, own.rpc, own.network.source.suite.timeouts, Clock())
    return DeviceNetworks(link, own.network)


def _networks(job: FinishJob, finish: Finish, folder: Path) -> dict[str, Timed]:
    networks = {}
    for key, trials in job.leaders.items():
        create = partial(TvmLibrary, job.deployment, folder / key, job.tasks, fastest(trials, finish.programs))
        networks[key] = Timed(create, finish.networks[key])
    for number, own in enumerate(own for own in job.baselines if not own.skip_reason):
        timing = finish.baselines[own.name] = NetworkTiming()
        networks[own.name] = Timed(partial(own.create, job.deployment, folder / f"baseline-{number}"), timing, True)
    return networks


def time_networks(job: FinishJob, finish: Finish, workers: ForkServer, say: Callable[[str], None]) -> None:
    """It fills in `finish`."""
    deployment, folder = job.deployment, workers.scratch / "finish"
    networks = _networks(job, finish, folder)
    try:
        say(f"compiling {len(networks)} networks")
        with ThreadPoolExecutor(this_machine().cores) as threads:
            list(threads.map(partial(_compile, workers), networks.values()))
        say("timing them in turns")
        finish.copy_of = next((key for key, own in finish.networks.items() if own.status == "ok"), None)
        if finish.copy_of:
            # A file of its own, so that it lies elsewhere in memory, as any other library does.
            copy = shutil.copytree(folder / finish.copy_of, folder / "copy")
            networks[COPY] = Timed(partial(TvmLibrary, deployment, copy))
        finish.turns = TurnTimer(networks, deployment.network, partial(_open, deployment, workers)).run(finish.visits)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
