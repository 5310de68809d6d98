# AutoTVM (Chen et al. 2018): learned against random, rank against regression, and transfer. In replay.
name: autotvm
targets: [{name: dense, replay: shipped/dense}]
models:
  - {name: autotvm, label: rank}
  - {name: autotvm, label: regression, loss: regression}
  - {name: autotvm, label: transfer, weights: shipped}
  - random
budget: {trials: 360}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
latency_target: {reference: rank}
