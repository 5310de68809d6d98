# TVM's own search in TVM's own space, on a network and two kernels that no weights have seen. Live.
name: metaschedule
networks:
  - {name: resnet18, passes: zero}
  - {name: conv2d, size: 26, channels: 80, filters: 112, passes: zero}
  - {name: dense, m: 208, n: 448, k: 320, passes: zero}
models:
  - {name: tvm-xgb, label: default}
  - {name: footprint, weights: shipped}
  - {name: xgboost, weights: shipped}
  - analytical
budget: {trials: 256}
search: {name: metaschedule, trials_per_round: 4, candidates_per_trial: 64}
seeds: [0, 1, 2]
baselines: []
