# One night's comparison, with TVM's own kernels and space. `tunebench check nightly` estimates its duration on your
# machine, and `tunebench run nightly --deadline 06:30` ends it in time.
name: nightly
networks:
  - {name: resnet18, passes: tvm}
  - {name: mobilenet_v2, passes: tvm}
  - {name: bert_tiny, passes: tvm}
models:   # the first is the reference; all that learn start from their shipped weights
  - {name: xgboost, weights: shipped}
  - {name: autotvm, weights: shipped}
  - tenset-mlp
  - tlp
  - mtl-tlp
  - gnn
  - {name: footprint, weights: shipped}
  - analytical
  - random
budget: {trials: 128}   # a limit in seconds would leave the slow scorers about one trial a task
search: {space: tvm, candidates_per_trial: 16}
seeds: [0, 1, 2, 3, 4]
latency_target: {reference: xgboost}
