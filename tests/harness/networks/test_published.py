"""Networks in Hugging Face's format, and language models."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from harness import InputError
from harness.store.manifest import Recipe
from harness.suite import load_suite
from tests.support.commands import write
from tests.support.random_networks import tuned_library
from tests.support.rpc import HOST, free_port

LAYERS = {"num_hidden_layers": 1, "hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8}
SMALL = {"hidden_size": 8, "vocab_size": 50}
DECODER = LAYERS | SMALL | {"num_key_value_heads": 1}
MODELS = {
    "encoder": ("BertForSequenceClassification", LAYERS | {"vocab_size": 50, "max_position_embeddings": 16}),
    "decoder": ("GPT2LMHeadModel", {"n_layer": 1, "n_embd": 8, "n_head": 2, "vocab_size": 50, "n_positions": 16}),
    "bare": ("BertModel", LAYERS | {"vocab_size": 50, "max_position_embeddings": 16}),
    "mistral": ("MistralForCausalLM", DECODER | {"sliding_window": 16}),
    "gemma": (
        "Gemma3ForCausalLM",
        DECODER | {"sliding_window": 16, "head_dim": 4, "layer_types": ["sliding_attention"]},
    ),
    "neo": (
        "GPTNeoForCausalLM",
        {"num_layers": 1, "num_heads": 2, "attention_types": [[["local"], 1]], "window_size": 16} | SMALL,
    ),
    "mpt": ("MptForCausalLM", {"n_layers": 1, "d_model": 8, "n_heads": 2, "vocab_size": 50}),
    "hybrid": ("Lfm2ForCausalLM", DECODER | {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]}),
    "mamba": ("MambaForCausalLM", SMALL | {"num_hidden_layers": 1, "state_size": 4}),
    "xlnet": ("XLNetLMHeadModel", {"n_layer": 1, "d_model": 8, "n_head": 2, "d_inner": 8, "vocab_size": 50}),
    "vision": ("ViTModel", LAYERS | {"image_size": 8, "patch_size": 4}),
}


@pytest.fixture
def saved(workers, tmp_path):
    def save(name):
        import transformers

        kind = getattr(transformers, MODELS[name][0])
        kind(kind.config_class(**MODELS[name][1], initializer_range=0.3)).save_pretrained(tmp_path / name)

    return lambda name: workers.call(save, name) or name


@pytest.mark.parametrize(
    ("name", "keys", "inputs", "output"),
    [
        ("encoder", "", {"input_ids": (1, 16), "attention_mask": (1, 16)}, "logits"),
        ("vision", "batch: 2", {"pixel_values": (2, 3, 8, 8)}, "last_hidden_state"),
        ("decoder", "sequence: 5", {"input_ids": (1, 5)}, "logits"),
    ],
)
def test_a_folder_gets_its_usual_inputs_by_name(saved, imported, name, keys, inputs, output):
    files, _ = imported(f"{{hf: {saved(name)}, {keys}}}")
    assert {key: array.shape for key, array in files.example().inputs.items()} == inputs
    assert next(iter(files.example().outputs)) == output and not files.recipe.omitted and files.recipe.revision is None


@pytest.mark.parametrize("name", ["decoder", "mistral", "gemma", "neo", "mpt", "hybrid", "mamba"])
def test_decoding_from_the_front_of_the_cache_gives_a_plain_forward_pass(
    saved, imported, workers, host, tmp_path, name
):
    context = 15 if name == "decoder" else 40
    files, tasks = imported(f"{{hf: {saved(name)}, context: {context}}}")

    def both():
        import torch
        import transformers

        library, tokens = tuned_library(files, tasks, host), torch.randint(50, (1, context))
        inputs, logits = {key: np.zeros_like(array) for key, array in files.example().inputs.items()}, []
        inputs["attention_mask"][0, -1] = 1
        for place, token in enumerate(tokens[0].tolist()):
            inputs["input_ids"][:], inputs["position_ids"][:] = token, place
            outputs = dict(zip(files.example().outputs, library.run(inputs), strict=True))
            logits.append(outputs.pop("logits")[0])
            inputs["attention_mask"][0, place] = 1
            for key, new in outputs.items():
                inputs[f"past_{key}"][np.s_[:, :, place : place + 1] if key[:3] in ("key", "val") else ...] = new
        with torch.no_grad():
            return logits, transformers.AutoModelForCausalLM.from_pretrained(tmp_path / name)(tokens).logits[0].numpy()

    np.testing.assert_allclose(*workers.call(both), atol=1e-4)
    assert files.recipe.omitted == {} and any("argsort" in task.name for task in tasks) == (
        name in ("mistral", "gemma", "neo", "mpt")
    )


def test_the_check_finds_a_window_that_goes_by_places_in_the_cache(saved, workers, tmp_path):
    suite = load_suite(
        write(tmp_path / "s.yaml", f"{{networks: {{hf: {saved('mistral')}, context: 64}}, models: random, budget: 9}}")
    )

    def problem():
        from harness.networks.importing import Importer
        from harness.networks.sources import decoding

        decoding._minds_gaps = lambda *_: False
        importer = Importer(suite.suite.networks[0], suite, tmp_path / "network")
        importer.fuse(Recipe(pipeline=3))
        return importer.verdict().problem

    assert "the output logits is off" in workers.call(problem)


@pytest.mark.parametrize(
    ("name", "outputs"),
    [("mistral", ["key_0", "value_0"]), ("hybrid", ["conv_0_0", "key_1", "value_1"]), ("xlnet", [])],
)
def test_prefill_gives_all_that_the_model_keeps(saved, imported, name, outputs):
    example = imported(f"{{hf: {saved(name)}, sequence: 20}}")[0].example()
    assert list(example.outputs) == ["logits", *outputs]
    assert all(example.outputs[key].shape[2] == 20 for key in outputs if "conv" not in key)


def rewrite_weights(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda found: {f"_orig_mod.{key}": found[key] for key in found}, "bert.embeddings.* instead: _orig_mod.bert"),
        (lambda found: {key: found[key] for key in found if "classifier" not in key}, "lacks 2 .* classifier.bias"),
        (lambda found: {key: found[key] for key in found if "pooler" not in key}, "lacks 2 .* bert.pooler.dense.bias"),
        (lambda found: found | {"classifier.bias": np.zeros(7, np.float32)}, "other shapes: classifier.bias"),
    ],
)
def test_a_checkpoint_whose_weights_do_not_load_is_refused(saved, imported, tmp_path, change, cause):
    rewrite_weights(tmp_path / saved("encoder"), change)
    with pytest.raises(InputError, match=cause):
        imported("hf:encoder")


def test_a_pooler_that_the_checkpoint_lacks_gives_no_output(saved, imported, tmp_path):
    rewrite_weights(tmp_path / saved("bare"), lambda found: {key: found[key] for key in found if "pooler" not in key})
    assert list(imported("hf:bare")[0].example().outputs) == ["last_hidden_state"]


def test_a_repositorys_own_class_is_not_taken_for_the_bare_model(saved, imported, tmp_path):
    path = tmp_path / saved("encoder") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"architectures": ["BertWithOwnHead"]}))
    with pytest.raises(InputError, match="is a BertWithOwnHead, which transformers does not have"):
        imported("hf:encoder")


def test_llama_decodes_over_its_cache_when_tuned(matches):
    example = matches("{name: llama_tiny, context: 16}")[0].example()
    assert example.inputs["past_key_3"].shape == (1, 2, 16, 32) and example.outputs["value_0"].shape == (1, 2, 1, 32)


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        ("encoder", "sequence: 17", "at most 16 positions"),
        ("encoder", "phase: decode", "phase does not apply to a BertForSequenceClassification"),
        ("xlnet", "context: 8", "no phase decode"),
        ("decoder", "phase: decode, sequence: 4", "sequence does not apply to the phase decode"),
    ],
)
def test_keys_that_do_not_suit_the_model_are_refused(saved, imported, name, keys, cause):
    with pytest.raises(InputError, match=cause):
        imported(f"{{hf: {saved(name)}, {keys}}}")


def test_a_repositorys_own_code_is_never_run(imported, tmp_path):
    config = {"model_type": "homemade", "auto_map": {"AutoConfig": "code.Config", "AutoModel": "code.Model"}}
    write(tmp_path / "odd/config.json", json.dumps(config))
    write(tmp_path / "odd/code.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="needs code from its repository"):
        imported("hf:odd")
    assert not (tmp_path / "ran").exists()


class Refusing(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(403 if "gated" in self.path else 404)
        self.send_header("X-Error-Code", "GatedRepo" if "gated" in self.path else "RepoNotFound")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_an_unknown_a_gated_and_an_unreachable_model_are_told_apart(workers):
    def refusal(name, port):
        from huggingface_hub import constants

        from harness.networks.sources import hub

        constants.HUGGINGFACE_CO_URL_TEMPLATE = f"http://{HOST}:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        hub._revision(name, None)

    with HTTPServer((HOST, 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_port
        for name, setting, cause in [
            ("a/gated", port, "is gated"),
            ("a/b", port, "neither a folder"),
            ("a/b", free_port(), "cache"),
        ]:
            with pytest.raises(InputError, match=cause):
                workers.call(refusal, name, setting)
        server.shutdown()


def test_a_published_model_is_loaded_by_name_and_its_revision_recorded(imported):
    files, _ = imported("{hf: sentence-transformers/all-MiniLM-L6-v2, sequence: 8}")
    assert len(files.recipe.revision) == 40 and files.spec.revision == files.recipe.revision
    assert files.example().outputs["last_hidden_state"].shape == (1, 8, 384) and files.error < 1e-4
