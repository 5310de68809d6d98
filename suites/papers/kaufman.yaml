# Kaufman et al. 2021: learned against analytical, with two measurements a task. In replay.
name: kaufman
targets: [{name: dense, replay: shipped/dense}]
models: [analytical, gnn]
budget: {trials: 24}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
latency_target: {reference: analytical}
