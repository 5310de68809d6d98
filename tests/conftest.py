import pytest
from hypothesis import settings

from harness.machine import this_machine
from harness.suite.targets import TargetSpec
from harness.workers import fork_server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session")
def workers():
    """A fork server with TVM loaded."""
    with fork_server(["harness.measure.worker.kernels", "harness.networks.importing", "torch._dynamo"]) as handle:
        yield handle


@pytest.fixture(scope="session")
def host(workers):
    machine = this_machine()
    return workers.call(
        "harness.measure.worker.devices:make_device", TargetSpec(name="host"), min(machine.cores, 2), machine
    )


@pytest.fixture(scope="session")
def tasks():
    from cost_models.programs import examples

    return {"conv": examples.conv_task(), "dense": examples.dense_task(), "softmax": examples.softmax_task()}
