"""The workers of a Dask cluster: which machine each is on, and which targets it can stand for."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVarTuple

from harness.errors import InputError
from harness.jobs.run.backends import dask_jobs
from harness.jobs.run.plan.groups import Survey
from harness.measure.survey import Site
from harness.suite import SuiteFile
from harness.suite.targets import TargetSpec

_CONNECT_SECONDS = 8
Arguments = TypeVarTuple("Arguments")


@dataclass(frozen=True)
class Job:
    future: Any
    worker: str
    machine: str


class DaskWorkers:
    def __init__(self, client: Any, source: SuiteFile, say: Callable[[str], None]) -> None:
        self._client, self._source, self._say = client, source, say
        self._machines: dict[str, str] = {}
        self._surveys: dict[tuple[str, str], Site | InputError] = {}
        self._how_to_survey: dict[str, Survey] = {}
        self._sites: dict[str, Site] = {}

    def choose_site(self, target: TargetSpec, survey: Survey) -> Site:
        """The kind of machine that most of the target's workers are on. Only that kind is used."""
        self._how_to_survey[target.name] = survey
        found = [self._survey(worker, target) for worker in self._declaring(target)]
        if not (sites := [site for site in found if isinstance(site, Site)]):
            advice = f'start one with: dask worker ADDRESS --resources "{target.name}=1"'
            raise InputError(next(filter(None, found), f"no worker declares {target.name!r}; {advice}"))
        chosen = self._sites[target.name] = max(sorted(sites, key=repr), key=sites.count)
        if unlike := len(found) - sites.count(chosen):
            self._say(f"warning: {unlike} worker(s) of {target.name} are unlike the rest, and are left out")
        return chosen

    def workers_for(self, target: TargetSpec, busy: Collection[str] = ()) -> list[str]:
        """Those of the chosen kind, on machines other than `busy`."""
        free = [worker for worker in self._declaring(target) if self._machine(worker) not in busy]
        return [worker for worker in free if self._survey(worker, target) == self._sites[target.name]]

    def send(self, worker: str, function: Callable[[*Arguments], object], *arguments: *Arguments) -> Job:
        """Dask never moves it to another worker, since only we know which are fit for it."""
        future = self._client.submit(_call, _Sealed(function, arguments), workers=[worker], pure=False)
        return Job(future, worker, self._machines.get(worker, worker))

    def has_ended(self, job: Job) -> bool:
        return job.future.done() or job.worker not in self._workers()

    def result(self, job: Job) -> Any:
        """Waits for it. None if its worker was lost."""
        from distributed import CancelledError, KilledWorker

        while True:
            try:
                return job.future.result(timeout=1)
            except (KilledWorker, CancelledError):
                return None
            except TimeoutError:
                if job.worker not in self._workers():
                    job.future.cancel()
                    return None

    def _workers(self) -> dict[str, Any]:
        return self._client.scheduler_info(n_workers=-1)["workers"]

    def _declaring(self, target: TargetSpec) -> list[str]:
        return sorted(worker for worker, facts in self._workers().items() if target.name in facts["resources"])

    def _machine(self, worker: str) -> str:
        if worker not in self._machines:
            self._machines[worker] = self.result(self.send(worker, dask_jobs.machine_name)) or worker
        return self._machines[worker]

    def _survey(self, worker: str, target: TargetSpec) -> Site | InputError | None:
        place = (self._machine(worker), target.name)
        if place not in self._surveys:
            try:
                survey, patience = self._how_to_survey[target.name], self._source.suite.timeouts.device
                job = self.send(worker, dask_jobs.site, target, survey, patience)
                if site := self.result(job):
                    self._surveys[place] = site
            except InputError as error:
                self._surveys[place] = InputError(f"on the worker {worker}: {error}")
        return self._surveys.get(place)


class _Sealed:
    """Dask would otherwise search the arguments for tasks of its own, and rebuild every dataclass among them."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments


def _call(sealed: _Sealed) -> Any:
    return sealed.function(*sealed.arguments)


@contextmanager
def connect(address: str, source: SuiteFile, say: Callable[[str], None]) -> Iterator[DaskWorkers]:
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; install it in a clone with: pip install '.[cluster]'") from None
    # Weights and networks do travel with their jobs, on purpose.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler: no Dask scheduler answers at {address}: {error}") from None
        with client:
            yield DaskWorkers(client, source, say)
