# A broad data set for training and testing cost models: tunebench collect collect/reference --out DATA
name: reference
networks:
  # Held out.
  - resnet18
  - resnet50
  - resnext50
  - mobilenet_v2
  - bert_tiny
  - bert_base
  # For training. A task that shares its main operator's shapes with a held-out one is left out.
  - {name: resnet18, label: resnet18-160, size: 160}
  - {name: resnext50, label: resnext50-96, size: 96}
  - {name: mobilenet_v2, label: mobilenet_v2-160, size: 160}
  - {name: bert_tiny, label: bert_tiny-2x96, batch: 2, sequence: 96}
  - {name: bert_base, label: bert_base-48, sequence: 48}
  - vit_tiny
  - {python: "layers:convolutions"}
  - {python: "layers:products"}
  - {python: "layers:reductions"}
# These only propose programs. Their trees are capped, because their history here is far longer than a cell's.
models:
  - {name: xgboost, rounds: 150}
  - {name: lightgbm, rounds: 150}
  - footprint
budget: {trials: 28000}
search: {candidates_per_trial: 16}
collect:
  held_out: [resnet18, resnet50, resnext50, mobilenet_v2, bert_tiny, bert_base]
  held_out_tasks: 8
  held_out_share: 0.286
