import json
import lzma

import numpy as np
import pytest

from harness import InputError
from harness.datasets.logs.importing import import_logs
from harness.datasets.reading import read_data

COSTS = {"compile_time": 900, "verification_time": 40, "benchmark_time": 60, "framework_time": 500}
ENTRIES = [
    {"x": 16, "a": 1, "time": 2.5, "times": [2, 3], "GFLOP/s": 7, **COSTS},
    {"x": 32, "a": 0, "time": "RuntimeFailedConfig", **COSTS},
    {"x": 64, "a": 1, "__error__": "CompilationFailedConfig", **COSTS},
]


def cache(entries=ENTRIES, **changes):
    header = {"device_name": "A100", "kernel_name": "blur", "problem_size": [8, 8], "tune_params_keys": ["x", "a"]}
    return header | changes | {"cache": {str(number): entry for number, entry in enumerate(entries)}}


def t4(unit="miliseconds", scale=1):
    results = [
        {
            "configuration": {"x": entry["x"], "a": entry["a"]},
            "times": {"compilation": 900 * scale, "validation": 40 * scale, "benchmark": 60 * scale},
            "invalidity": "correct" if "times" in entry else "runtime",
            "correctness": 1,
            "measurements": [{"name": "GFLOP/s", "value": 7}, {"name": "time", "value": 2.5 * scale}],
        }
        for entry in ENTRIES
    ]
    return {"metadata": {"timeunit": unit}, "results": results}


def imported(folder, *texts):
    paths, said = [folder / f"log{number}.json.xz" for number in range(len(texts))], []
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(lzma.compress(text.encode("utf-8-sig")))
    return import_logs(paths, "gpu", folder / "data", 0, said.append), read_data([folder / "data"]), said


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(cache()),
        json.dumps(cache(), indent=2).replace("\n", "\r\n"),
        json.dumps(cache()).removesuffix("}}") + ",\n",
        json.dumps(t4(), indent=1),
        json.dumps(t4("Seconds", 1e-3)),
    ],
    ids=["cache", "reformatted", "open", "t4", "t4 in seconds"],
)
def test_every_form_gives_the_same_records(tmp_path, text):
    found, (records,), _ = imported(tmp_path, text)
    assert (found.records, found.valid, found.skipped_lines) == (3, 1, 0)
    assert records.vectors[:, 1:].tolist() == [[1, 16], [0, 32], [1, 64]]
    np.testing.assert_allclose(records.seconds, [2.5e-3, np.inf, np.inf])
    np.testing.assert_allclose(records.costs.sum(axis=1), 1)


def test_other_gpus_and_problem_sizes_are_kept_apart_and_a_copy_adds_nothing(tmp_path):
    documents = (cache(), cache(), cache(problem_size=[9, 9]), cache(device_name="W6600"))
    found, data, _ = imported(tmp_path, *map(json.dumps, documents))
    assert (found.added, found.devices) == (9, ["gpu", "gpu-2"]) and [len(records) for records in data] == [3] * 3


def test_a_damaged_entry_is_named_and_the_others_stay(tmp_path):
    found, _, said = imported(tmp_path, json.dumps(cache([ENTRIES[0], {"x": 8, "time": 1}, {"x": 8, "a": 0}, 7])))
    assert (found.records, found.skipped_lines) == (1, 3) and "entry 2: skipped" in said[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(cache())[:-30], "not whole JSON"),
        (json.dumps(t4("fortnights")), "timeunit"),
        ('{"tune_params_keys": ["x"], "cache": {}}', "kernel_name"),
    ],
    ids=["cut", "unit", "nameless"],
)
def test_an_unreadable_document_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, text)
