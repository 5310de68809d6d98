# One night's comparison. `tunebench check nightly` estimates its duration on your machine,
# and `tunebench run nightly --deadline 06:30` ends it in time.
name: nightly
networks: [resnet18, mobilenet_v2, bert_tiny]
models:   # the first is the reference; all that learn start from their shipped weights
  - {name: xgboost, weights: shipped}
  - {name: autotvm, weights: shipped}
  - tenset-mlp
  - tlp
  - mtl-tlp
  - gnn
  - {name: footprint, weights: shipped}
  - random
budget: {trials: 128}   # a limit in seconds would leave the slow scorers about one trial a task
search: {candidates_per_trial: 16}
seeds: [0, 1, 2, 3, 4]
latency_target: {reference: xgboost}
