# Pruner and NLTSP: search time to a rival's latency, on the V100's held-out tasks. In replay.
name: gpu-claims
targets: [{name: V100, replay: public/v100/test}]
models: [tenset-mlp, tlp, pruner, nltsp]
budget: {trials: 240}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
latency_target: {reference: tenset-mlp}
