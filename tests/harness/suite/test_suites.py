from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import InputError
from harness.suite import LatencyTarget, Suite, load_suite
from harness.suite.load import BUNDLED
from harness.suite.networks import SHAPES, FileShape, HubShape
from harness.suite.values import parse_count, parse_duration

PLAIN = "name: s\nnetworks: [resnet18]\nmodels: [xgboost]\nbudget: {trials: 1000, seconds: 600}\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("suites") / "s.yaml"

    def _load(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_suite(path).suite

    return _load


@pytest.mark.parametrize(
    "text",
    [
        *(f"\ufeff{PLAIN}".encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(" ", "\u00a0"),
        "networks: ResNet-18\nmodels: XGBoost\nbudget: {trials: 1e3, seconds: 10m}",
        "Networks:\n  name: resnet_18\nmodels: [{name: xgboost}]\nbudget:\n  trials: 1,000\n  seconds: 0.1h 4 min",
        PLAIN + "plugins:\nseeds: 0\ntargets: host\nsearch: Evolution\nlatency-target: 10%",
        "networks: resnet18\nmodels: xgboost\nbudget: {trials: 01000, seconds: '600'}",
        "networks: resnet18\nmodels: xgboost\nbudget: {<<: {trials: 1k, seconds: 1}, seconds: 600s}",
    ],
)
def test_suites_as_people_type_them(load, text):
    assert load(text) == load(PLAIN)


def test_a_resolved_suite_reads_back_the_same(load):
    suite = load("""
networks: [{name: bert_tiny, label: 1.10, sequence: 64, latency_target: 30ms}, {name: conv2d, kernel: 5}]
targets: [host, "llvm -mcpu=nehalem -mattr=+sse4.2,+popcnt -num-cores 1"]
models: [tenset_mlp, {name: XGBoost, label: no, eta: 1e-1}]
budget: 10m
latency_target: {reference: TenSet_MLP}
baselines: [PyTorch, ORT]
""")
    assert (suite.networks[0].label, suite.networks[0].latency_target.ms) == ("1.10", 30)
    assert suite.networks[1].shape["padding"] == 2
    assert suite.targets[1].tvm == {"kind": "llvm", "mcpu": "nehalem", "mattr": ["+sse4.2", "+popcnt"], "num-cores": 1}
    assert (suite.models[1].label, suite.models[1].settings) == ("no", {"eta": 0.1})
    assert (suite.latency_target.reference, suite.baselines) == ("tenset-mlp", ["torch", "onnxruntime"])
    assert Suite.model_validate_json(suite.model_dump_json()) == suite == load(yaml.safe_dump(suite.model_dump()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "seedz: [1]", r"s.yaml, line 5, seedz: unknown key 'seedz'; did you mean 'seeds'"),
        (PLAIN.replace("trials", "trails"), r"line 4, budget.trails: .* did you mean 'trials'"),
        (PLAIN.replace("resnet18", "resnet81"), r"line 2, networks\[0\].name: .* did you mean 'resnet18'"),
        (PLAIN.replace("[resnet18]", "\n  name: resnet18\n  bach: 2"), r"line 4, .* did you mean 'batch'"),
        (PLAIN.replace("resnet18", "{name: resnet18, batch: 0}"), r"networks\[0\].batch: .* greater than 0"),
        (PLAIN.replace("resnet18", "{name: conv2d, groups: 3}"), "groups must divide"),
        (PLAIN.replace("resnet18", "absent.onnx"), r"line 2, networks\[0\].onnx: no such file"),
        (PLAIN + "plugins: absent.py", r"line 5, plugins\[0\]: no such file"),
        (PLAIN + "models: [random]", "line 5: duplicate key 'models', first given on line 3"),
        (PLAIN + "Models: [random]", "duplicate key 'models'"),
        (PLAIN.replace("[xgboost]", "[xgboost, XGBoost]"), "listed twice; give each its own label"),
        (PLAIN.replace("[xgboost]", "[]"), "the list is empty"),
        (PLAIN.replace("xgboost", "{name: tlp, sweep: {rows: []}}"), r"models\[0\].sweep: rows has no values"),
        (PLAIN.replace("xgboost", "{name: tlp, rows: 2, sweep: {rows: [3]}}"), "both set and swept"),
        (PLAIN.replace("xgboost", "{name: tlp, sweep: {rows: [3, 3]}}"), "'tlp rows=3' is listed twice"),
        (PLAIN.replace("xgboost", f"{{name: tlp, sweep: {{a: &a {[*range(99)]}, b: *a}}}}"), "9,801 combinations"),
        (PLAIN + "seeds: [1, 1]", "listed twice"),
        (PLAIN + "seeds: [-1]", "greater than or equal to 0"),
        (PLAIN.replace("1000", "yes"), "not true or false"),
        (PLAIN.replace("1000", "1.5"), "valid integer"),
        (PLAIN.replace("600", ".inf"), "budget.seconds"),
        (PLAIN.replace("600", "10 parsecs"), "not a duration"),
        (PLAIN.replace("{trials: 1000, seconds: 600}", "{}"), "needs trials, seconds or both"),
        ("networks: resnet18\nmodels: random", "'budget' is missing"),
        (PLAIN + "latency_target: {reference: xgbost}", "did you mean 'xgboost'"),
        (PLAIN + "latency_target: {ms: 3, within: 2}", "exactly one"),
        (PLAIN + "search: {candidates_per_trial: 4, seconds_per_trial: 1}", "not both"),
        (PLAIN.replace("xgboost", "{name: tlp, candidates_per_trial: 4, seconds_per_trial: 1}"), "not both"),
        (PLAIN.replace("xgboost", "{name: tlp, seconds_per_trial: 1, sweep: {seconds_per_trial: 2}}"), "and swept"),
        (PLAIN.replace("xgboost", "{name: tlp, sweep: {candidates_per_trial: [4, 0]}}"), "greater than 0"),
        (PLAIN + "targets: vulkan", "unsupported target 'vulkan'"),
        (PLAIN + "targets: {replay: data, threads: 2}", "remove threads"),
        (PLAIN + "targets: {rpc: {host: here}}", "'key' is missing"),
        (PLAIN + "latency_target: {optimum: 1.05}", "only a replay has a known optimum"),
        ("models: random\nbudget: 8", "'networks' is missing"),
        (PLAIN + "seeds:\n\t- 1", "line 6: .* not tabs"),
        (PLAIN + "seeds: !!python/object/apply:os.getpid []", "is not allowed"),
        (PLAIN + "seeds: &loop [*loop]", "aliases"),
        (
            PLAIN + "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
            "aliases",
        ),
        (PLAIN + "seeds: " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        (PLAIN + "#" * 1_000_000, "over 1 MB"),
        (PLAIN.encode() + b"# caf\xe9", "line 5: this is not UTF-8"),
        *((PLAIN.encode(encoding), "line 1: this is not UTF-8") for encoding in ("utf-16-le", "utf-16-be", "utf-32")),
        ("", "a suite is a mapping"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else None,
)
def test_mistakes_name_their_place_and_fix(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


KEYS = st.sampled_from(
    [
        *Suite.model_fields,
        "label",
        "tvm",
        "threads",
        "trials",
        "ms",
        "within",
        "reference",
        "shape",
        "settings",
        "onnx",
        "dims",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.floats() | st.text(max_size=4)
    | st.sampled_from(["resnet18", "random", "host", "llvm -mcpu='", "1e999", "1e999k", "5m", "a\0b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)  # fmt: skip


@settings(max_examples=400)
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_values_give_a_storable_suite_or_a_message(load, changes):
    with suppress(InputError):
        suite = load(yaml.safe_dump(yaml.safe_load(PLAIN) | changes))
        assert Suite.model_validate_json(suite.model_dump_json()).budget == suite.budget


@given(st.integers(0, 99), st.integers(0, 59), st.integers(1, 10**9))
def test_durations_and_counts(hours, minutes, count):
    assert parse_duration(f"{hours}h{minutes}m") == 3600 * hours + 60 * minutes
    assert parse_count(f"{count:,}") == parse_count(f"{count / 1000}k") == count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("30", {"ms": 30}),
        ("0.5s", {"ms": 500}),
        ("{ms: 30}", {"ms": 30}),
        ("within=1.2", {"within": 1.2}),
        ("1.2x", {"within": 1.2}),
        ("reference:tenset-mlp", {"reference": "tenset-mlp"}),
    ],
)
def test_latency_targets_in_one_word(text, expected):
    assert LatencyTarget.model_validate(text).model_dump(exclude_none=True) == expected


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*.yaml")), ids=lambda path: path.stem)
def test_bundled_suites_load_by_name(path):
    assert load_suite(path.stem).suite.name == path.stem


@pytest.mark.parametrize("section", [Suite, HubShape, FileShape, *dict.fromkeys(SHAPES.values())])
def test_every_key_has_a_description_for_the_manual(section):
    schema = section.model_json_schema()
    for part in (schema, *schema.get("$defs", {}).values()):
        assert [key for key, facts in part["properties"].items() if not facts.get("description")] == []


def test_a_sweep_is_a_labelled_model_for_each_combination(load):
    swept = "{name: xgboost, rounds: 9, sweep: {max_depth: [4, 6], weights: [none, shipped]}}"
    suite = load(PLAIN.replace("[xgboost]", f"[{swept}, {{name: tlp, label: t, sweep: {{rows: 8}}}}, random]"))
    assert [(model.label, model.weights, model.settings, model.position) for model in suite.models[2:]] == [
        ("xgboost max_depth=6 weights=none", "none", {"rounds": 9, "max_depth": 6}, 0),
        ("xgboost max_depth=6 weights=shipped", "shipped", {"rounds": 9, "max_depth": 6}, 0),
        ("t rows=8", None, {"rows": 8}, 1),
        ("random", None, {}, 2),
    ]
    assert Suite.model_validate_json(suite.model_dump_json()).model_dump() == suite.model_dump()
