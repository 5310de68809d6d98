# Training records of many shapes, for this machine's own vectors: tunebench collect collect/broad-host --out DATA
name: broad-host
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
  - {name: resnet18, label: resnet18-192, size: 192}
  - {name: vit_tiny, label: vit_tiny-128, size: 128}
  - {name: llama_tiny, label: decode-2x95, phase: decode, batch: 2, context: 95}
  - {python: "drawn_layers:set_5"}
  - {python: "drawn_layers:set_6"}
  - {python: "drawn_layers:set_7"}
  - {python: "drawn_layers:set_8"}
  - {python: "drawn_layers:set_20"}
  - {python: "drawn_layers:set_21"}
  - {python: "drawn_layers:set_22"}
  - {python: "drawn_layers:set_23"}
  - {python: "drawn_layers:set_24"}
  - {python: "drawn_layers:set_25"}
  - {python: "drawn_layers:set_26"}
  - {python: "drawn_layers:set_27"}
  - {python: "drawn_layers:set_28"}
  - {python: "drawn_layers:set_29"}
  - {python: "drawn_layers:set_30"}
targets: [host]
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
