import pytest


def has_gpu():
    import tvm

    return bool(tvm.cuda().exist)


@pytest.fixture(scope="session")
def gpu(workers):
    """A fork server whose workers see the GPU."""
    if not workers.call(has_gpu):
        pytest.skip("TVM finds no GPU; `tunebench tune dense --target cuda --out DIR` says why")
    return workers


@pytest.fixture(scope="session")
def without_gpu(gpu):
    """The user of a remote GPU. Here that is the same machine."""
    return gpu
