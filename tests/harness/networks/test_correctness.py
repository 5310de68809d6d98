"""A network is right when tuned, or is refused before that."""

import numpy as np
import onnx
import pytest

from harness import InputError
from tests.support.commands import tunebench, write
from tests.support.hard_networks import write_onnx
from tests.support.random_networks import check_seed


def hard(name, keys=""):
    return f"{{python: 'tests.support.hard_networks:{name}', {keys}}}"


@pytest.mark.parametrize(
    "name",
    [
        *("one_token", "weights_read_in_part", "transposed_convolution", "patches_then_encoder"),
        *("mixed_types", "empty_part", "negative_indices", "recurrent", "operators_that_tvm_lacks"),
        "accumulated_masks",
    ],
)
def test_networks_that_tvm_alone_gets_wrong_match_when_tuned(matches, name):
    files, tasks = matches(hard(name))
    assert files.error < 1e-5 and all(task.width for task in tasks if "matmul" in task.name)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("bfloat16", 5e-2), ("float16", 1e-2), ("float64", 1e-6), ("integers", 0)]
)
def test_each_type_is_kept_and_held_to_its_own_tolerance(matches, name, tolerance):
    files, tasks = matches(hard(name))
    assert files.example().tolerance == tolerance and files.error <= (1e-12 if name == "float64" else tolerance / 5)
    assert tasks[0].nest.reads[1].item_bytes == files.inputs()[0].itemsize


@pytest.mark.parametrize("name", ["scatter", "stated_shape", "same_upper", "half", "attention", "ties"])
def test_onnx_networks_match_when_tuned(matches, tmp_path, name):
    assert matches(write_onnx(name, tmp_path))[0].error < 1e-3


@pytest.mark.parametrize("name", ["dequantised", "qlinear", "dynamic"])
def test_a_quantised_network_matches_to_about_one_step(matches, tmp_path, name):
    example = matches(write_onnx(name, tmp_path))[0].example()
    assert example.tolerance * np.abs(example.outputs["y"]).max() < (3 if name == "dynamic" else 0.06)


@pytest.mark.parametrize("form", ["python", "onnx"])
@pytest.mark.parametrize("seed", range(4))
def test_random_networks_match_with_random_programs(seed, form, tmp_path, host, workers):
    assert check_seed(seed, form, tmp_path, host, workers) is None


def test_batch_norm_is_folded_into_a_convolution_with_a_bias(matches):
    names = [task.name.rstrip("1") for task in matches(hard("norm_after_bias"))[1] if task.kind == "conv"]
    assert len(names) == 1 and names[0].startswith("fused_conv2d_image_add_relu")


def test_channels_stay_last_through_resizing_and_concatenation(matches):
    assert sum("transpose" in task.name for task in matches(hard("neck"))[1]) == 2


def test_generated_token_ids_span_the_table(imported, tmp_path):
    (ids,) = imported(write_onnx("tokens", tmp_path))[0].inputs()
    assert ids.min() < 50 and 450 < ids.max() < 500


def test_every_bad_network_is_refused_before_tuning_with_its_cause(tmp_path):
    networks = [write_onnx("non_zero", tmp_path), f"{{onnx: {write_onnx('root', tmp_path)}, batch: 2}}", "dense"]
    networks += [hard("positives"), hard("branching")]
    suite = write(tmp_path / "s.yaml", f"{{networks: [{', '.join(networks)}], models: random, budget: 9}}")
    message = tunebench("check", suite, "--deep", status=2).stderr
    assert "dense matches its source" in message
    for place, cause in [
        (0, "NonZero gives a shape that depends"),
        (1, "NaN for generated inputs"),
        (3, "index gives"),
    ]:
        assert any(f"networks[{place}]" in line and cause in line for line in message.splitlines())
    assert "networks[4]: torch.export cannot trace" in message and "branches on its data" in message


def test_inputs_fix_the_shapes_and_are_matched_by_name_or_position(imported, matches, tmp_path):
    values, name = np.random.default_rng(0).uniform(5, 9, (3, 8)), write_onnx("root", tmp_path)
    np.savez(tmp_path / "named.npz", x=values)
    np.savez_compressed(tmp_path / "placed.npz", np.asfortranarray(values))
    np.save(tmp_path / "one.npy", values)
    for file in ("named.npz", "placed.npz", "one.npy"):
        files, _ = matches(f"{{onnx: {name}, inputs: {file}, tolerance: 1e-5}}")
        assert np.array_equal(files.inputs()[0], values.astype(np.float32)) and files.example().tolerance == 1e-5
    np.savez(tmp_path / "token.npz", input=np.array([[5, 7]], np.int32))
    assert matches(hard("one_token", "inputs: token.npz"))[0].inputs()[0].tolist() == [[5, 7]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": np.ones((2, 8))}, "no input 'X'; did you mean 'x'"),
        ({"x": np.ones((2, 7))}, r"x has the shape \(2, 7\), but the network takes \(n, 8\)"),
        ({"x": np.ones((3, 8))}, r"x\[0\] is 3, but n is 2"),
        ({"x": -np.ones((2, 8))}, "NaN for the example inputs"),
        ({"x": np.array([None], object)}, "holds Python objects"),
        ({}, "lacks x"),
    ],
)
def test_unusable_inputs_are_refused_by_name(imported, tmp_path, arrays, cause):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        imported(f"{{onnx: {write_onnx('root', tmp_path)}, batch: 2, inputs: in.npz}}")


BROKEN_PASS = """
import os, tvm
from harness.compiler.passes import rewrites
from tests.support.hard_networks import norm_after_bias

def make():
    module, image = norm_after_bias()
    return module, 9 * image

@tvm.transform.module_pass(opt_level=0)
def broken(module, _):
    relu = tvm.relax.dpl.is_op("relax.nn.relu")(source := tvm.relax.dpl.wildcard())
    {fault}
    return rewrites.rewritten(module, relu, lambda _, found: tvm.relax.op.abs(found[source]))

rewrites.merge_transposes = broken
"""


@pytest.mark.parametrize(
    ("fault", "reason"), [("1 / 0", "division by zero"), ("os.abort()", "SIGABRT"), ("", "the output is off by")]
)
def test_a_pass_that_fails_or_changes_the_result_is_left_out(imported, checked, tmp_path, fault, reason):
    write(tmp_path / "faulty.py", BROKEN_PASS.format(fault=fault))
    files, _ = imported("{python: 'faulty:make'}")
    assert list(files.recipe.omitted) == ["transposes"] and reason in files.recipe.omitted["transposes"]
    assert checked(files).mismatch is None


def test_a_conversion_that_changes_the_result_is_refused(imported, tmp_path):
    source = """
    import torch, tvm
    tvm.relax.op.tanh = tvm.relax.op.sigmoid
    def make():
        return torch.nn.Tanh(), torch.randn(4)
    """
    write(tmp_path / "odd.py", source)
    with pytest.raises(InputError, match="before any tuning, the output is off by"):
        imported("{python: 'odd:make'}")


def test_onnx_runtime_gets_weights_as_weights_even_if_the_file_lists_them_as_inputs(imported, workers, tmp_path):
    model = onnx.load(path := tmp_path / write_onnx("scatter", tmp_path))
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [8, 8]))
    onnx.save(model, path)
    written = onnx.load(workers.call(imported(path.name)[0].onnx_file))
    assert [value.name for value in written.graph.input] == ["x", "rows"]
