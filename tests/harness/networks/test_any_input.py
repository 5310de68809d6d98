"""A checked library is right on inputs that the check never saw, and the check finds the faults that it is for."""

import numpy as np
import onnxruntime
import pytest
import torch

from harness import InputError
from harness.networks.loading import load_network
from harness.store.manifest import Recipe
from harness.suite import load_suite
from tests.support import reported_networks as reported
from tests.support.commands import write
from tests.support.random_networks import tuned_library

WRITES_TO_CACHE = ("cache_by_index", "cache_by_copy")


def python(name):
    return f"'{reported.__name__}:{name}'"


def assert_close(outputs, expected):
    """Entry by entry, by a rule that shares nothing with the check."""
    assert len(outputs) == len(expected)
    for got, want in zip(outputs, map(np.asarray, expected), strict=True):
        assert got.dtype == want.dtype
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3 * max(np.median(np.abs(want)), 1))
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("name", reported.NETWORKS)
def test_a_tuned_network_equals_its_source_on_fresh_inputs(imported, workers, host, name):
    files, tasks = imported(python(name))
    assert files.recipe.omitted == {} and files.checked_inputs > 2

    def both():
        library = tuned_library(files, tasks, host)
        torch.manual_seed(0)
        module, pairs = reported.NETWORKS[name]()[0].eval(), []
        for inputs in reported.FRESH[name]():
            outputs = library.run({place: tensor.numpy() for place, tensor in enumerate(inputs)})
            with torch.no_grad():
                result = module(*inputs)
            expected = [*result] if isinstance(result, tuple) else [result]
            pairs.append((outputs, [t.numpy() for t in expected + ([inputs[2]] if name in WRITES_TO_CACHE else [])]))
        return pairs

    for outputs, expected in workers.call(both):
        assert_close(outputs, expected)
    if name in WRITES_TO_CACHE:
        assert list(files.example().outputs) == ["output", "updated_input_2"]


@pytest.mark.parametrize("name", reported.GRAPHS)
def test_a_tuned_onnx_graph_equals_onnx_runtime_on_fresh_inputs(imported, workers, host, tmp_path, name):
    files, tasks = imported(reported.write_graph(name, tmp_path))
    rng, example = np.random.default_rng(7), files.example().inputs
    fresh = [{key: rng.normal(mean, 2, a.shape).astype(a.dtype) for key, a in example.items()} for mean in (0, 100)]
    found = workers.call(lambda: list(map(tuned_library(files, tasks, host).run, fresh)))
    for inputs, outputs in zip(fresh, found, strict=True):
        assert_close(outputs, onnxruntime.InferenceSession(tmp_path / f"{name}.onnx").run(None, inputs))
    assert files.recipe.omitted == {}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("window_at_input", "Slice gives a shape that depends"),
        ("odd_activation", "RNN is not supported with activations"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(imported, tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        imported(reported.write_graph(name, tmp_path))


@pytest.mark.parametrize("name", reported.STATE)
def test_state_in_a_module_is_refused_with_its_name_and_the_way_out(imported, name):
    with pytest.raises(InputError, match=f"writes to its '{reported.STATE[name][0]}'.* Pass that state in"):
        imported(python(name))


def test_importing_changes_neither_the_module_nor_its_example():
    from harness.networks.sources.torch_network import TorchNetwork
    from harness.networks.sources.torch_state import without_state

    module, inputs = reported.in_a_buffer()
    with pytest.raises(InputError):
        without_state(TorchNetwork.of(module, inputs))
    assert not module.memory.any()
    module, inputs = reported.cache_by_copy()
    before = inputs[2].clone()
    without_state(TorchNetwork.of(module, inputs)).first_outputs()
    assert torch.equal(inputs[2], before)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("norms_of_images", "with a mean of 1000 in .* differs is native_group_norm \\(in layers.0\\)"),
        ("masked_policy", "the output is off .* differs is avg_pool2d"),
        ("boxes_beside_scores", "the output is off .* differs is avg_pool2d"),
        ("mean_of_a_large_image", "with .* differs is mean"),
        ("any_and_all", "negative .* differs is any"),
        ("floored_floats", "with whole numbers and halves .* differs is (div|remainder)"),
    ],
)
def test_the_check_finds_the_faults_in_the_operators_of_a_stored_run(workers, host, tmp_path, name, cause):
    suite = load_suite(write(tmp_path / "s.yaml", f"{{networks: [{python(name)}], models: random, budget: 9}}"))
    with pytest.raises(InputError, match=f"{cause}.*Tune it again") as refusal:
        load_network(suite, 0, [host], workers, Recipe(pipeline=3))
    assert "tolerance" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("tokens", 0, 99),
        ("columns_of_ids", [[0, -2]], [[9, 47]]),
        ("rows_from_the_end", -10, 9),
        ("computed_ids", None, None),
    ],
)
def test_an_index_has_its_tables_range_and_outside_it_nothing_is_read(imported, workers, host, name, low, high):
    files, tasks = imported(python(name))
    assert files.signature()["inputs"][0].get("range", [None, None]) == [low, high]
    (example,) = files.inputs()
    far = [{"ids": np.full_like(example, value)} for value in (100, -11, 2**31 + 1, -(2**40) - 7)]
    for (output,) in workers.call(lambda: list(map(tuned_library(files, tasks, host).run, far))):
        assert np.isnan(output).all()


UNSTEADY = """
import torch
from tests.support.reported_networks import Apply

def make():
    return Apply(lambda x, fc: {}, torch.nn.Linear(64, 64)), torch.rand(64, 64) + 0.5
"""


@pytest.mark.parametrize(
    "expression",
    [
        "fc(x.log())",
        "fc(x).relu().topk(3)",
        "(fc(x) * 10).floor()",
        "fc(x).argmax(0)",
        "torch.nn.functional.layer_norm(x * 0.37, [64], eps=1e-12)",
        "torch.nn.functional.gelu(fc(x) - 4)",
        "(fc(x) * 30).softmax(-1)",
        "torch.where(x > 0, x.sqrt(), 0).amax(0)",
    ],
)
def test_a_right_network_passes_though_some_inputs_leave_its_source_unstable(matches, tmp_path, expression):
    write(tmp_path / "unsteady.py", UNSTEADY.format(expression))
    assert matches("'unsteady:make'")[0].checked_inputs > 2


def test_a_tolerance_is_advised_where_rounding_explains_the_difference(imported, tmp_path):
    write(tmp_path / "unsteady.py", UNSTEADY.format("(fc(x).exp().sum(0) * 600).sin()"))
    with pytest.raises(InputError, match="Rounding alone moves the source as far; if that will do, set its tolerance"):
        imported("'unsteady:make'")
    assert imported("{python: 'unsteady:make', tolerance: 0.1}")[0].recipe.omitted == {}


def test_a_smooth_positive_example_of_the_users_hides_no_fault(imported, tmp_path):
    source = """
    import torch, tvm
    tvm.relax.op.abs = tvm.relax.op.nn.relu
    from tests.support.reported_networks import Apply
    def make():
        return Apply(lambda x: x.abs().exp()), torch.randn(8)
    """
    write(tmp_path / "odd.py", source)
    np.savez(tmp_path / "in.npz", np.linspace(1, 2, 8))
    with pytest.raises(InputError, match=r"with normal numbers .* the output is off .* differs is abs\. It may"):
        imported("{python: 'odd:make', inputs: in.npz}")
