import pytest
from hypothesis import settings

from harness.suite.targets import TargetSpec
from harness.system.machine import this_machine

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support", "tests.gpu.test_gpu")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNEBENCH_CACHE", str(tmp_path_factory.mktemp("views")))
        yield


@pytest.fixture(scope="session")
def workers():
    """A fork server with TVM loaded. Once it is there, others are forked from it."""
    from tests.support.warm import warm_server

    return warm_server()


@pytest.fixture(scope="session")
def host():
    from harness.measure.worker.devices import make_device

    machine = this_machine()
    return make_device(TargetSpec(name="host"), min(machine.cores, 2), machine)


@pytest.fixture(scope="session")
def tasks():
    from cost_models.programs import examples

    return {"conv": examples.conv_task(), "dense": examples.dense_task(), "softmax": examples.softmax_task()}
