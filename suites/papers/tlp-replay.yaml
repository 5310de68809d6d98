# TLP (Zhai et al. 2023): search time to the latency that TenSet's MLP ends with. In replay.
name: tlp-replay
targets: [{name: dense, replay: shipped/dense}]
models: [tenset-mlp, tlp]
budget: {trials: 360}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
latency_target: {reference: tenset-mlp}
