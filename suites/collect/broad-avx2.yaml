# Training records of many shapes, for AVX2: tunebench collect collect/broad-avx2 --out DATA
name: broad-avx2
networks:
  # Nothing of these is measured. They keep their shapes out of training.
  - resnet18
  - resnet50
  - resnext50
  - mobilenet_v2
  - bert_tiny
  - bert_base
  - {name: llama_tiny, label: prefill, phase: prefill}
  - {name: llama_tiny, label: decode, phase: decode}
  # For training. The two broad suites have different ones, because more shapes teach more than more records of each.
  - {name: mobilenet_v2, label: mobilenet_v2-192, size: 192}
  - {name: bert_tiny, label: bert_tiny-80, sequence: 80}
  - {name: llama_tiny, label: prefill-48, phase: prefill, sequence: 48}
  - {python: "drawn_layers:set_1"}
  - {python: "drawn_layers:set_2"}
  - {python: "drawn_layers:set_3"}
  - {python: "drawn_layers:set_4"}
  - {python: "drawn_layers:set_9"}
  - {python: "drawn_layers:set_10"}
  - {python: "drawn_layers:set_11"}
  - {python: "drawn_layers:set_12"}
  - {python: "drawn_layers:set_13"}
  - {python: "drawn_layers:set_14"}
  - {python: "drawn_layers:set_15"}
  - {python: "drawn_layers:set_16"}
  - {python: "drawn_layers:set_17"}
  - {python: "drawn_layers:set_18"}
  - {python: "drawn_layers:set_19"}
targets: [{name: avx2, tvm: {kind: llvm, mcpu: core-avx2}}]
# These only propose programs. None reads a view that takes as long as building.
models:
  - {name: footprint, weights: shipped}
  - {name: "lightgbm[knobs]", rounds: 100}
  - tlp
budget: {trials: 24000}
search: {trials_per_round: 8, candidates_per_trial: 16}
collect:
  held_out: [resnet18, resnet50, resnext50, mobilenet_v2, bert_tiny, bert_base, prefill, decode]
  tasks: {resnet18: [], resnet50: [], resnext50: [], mobilenet_v2: [], bert_tiny: [], bert_base: [], prefill: [], decode: []}
  random_share: 0.4
  tvm_share: 0.2
  turns: 2
  repeat_share: 0
