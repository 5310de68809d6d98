# MTL-TLP (Zhai et al. 2023) on the second device. In replay.
# For the paper's 7% of that device's records, name weights that were trained on shipped/train shipped/second/train.
name: mtl-tlp
targets: [{name: second, replay: shipped/second/test}]
models: [tenset-mlp, mtl-tlp]
budget: {trials: 160}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
latency_target: {reference: tenset-mlp}
