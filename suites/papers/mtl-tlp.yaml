# MTL-TLP (Zhai et al. 2023) on the device that its head is for, with all of its records and not 7%. In replay.
name: mtl-tlp
targets: [{name: dense, replay: shipped/dense}]
models: [tenset-mlp, mtl-tlp]
budget: {trials: 360}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
latency_target: {reference: tenset-mlp}
