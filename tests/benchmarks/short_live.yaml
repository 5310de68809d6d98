# The models of the TLP paper in a short search. `random` runs twice, and should get no verdict against itself.
name: short-live
networks: [bert_tiny, mobilenet_v2]
models:
  - tenset-mlp
  - random
  - {name: random, label: random-again}
  - {name: xgboost, weights: shipped}
  - tlp
  - mtl-tlp
  - gnn
  - {name: footprint, weights: shipped}
budget: {trials: 104}
seeds: [10, 11, 12, 13, 14]
latency_target: {reference: tenset-mlp}
baselines: [onnxruntime]
