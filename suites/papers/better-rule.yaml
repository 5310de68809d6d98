# `footprint` against TenSet's MLP, each under both rules of effort. Live.
name: better-rule
networks: [bert_tiny, mobilenet_v2]
models:
  - {name: tenset-mlp, label: tenset-mlp-candidates, candidates_per_trial: 40}
  - {name: tenset-mlp, label: tenset-mlp-seconds, seconds_per_trial: 0.05}
  - {name: footprint, label: footprint-candidates, weights: shipped, candidates_per_trial: 40}
  - {name: footprint, label: footprint-seconds, weights: shipped, seconds_per_trial: 0.05}
budget: {trials: 256}
seeds: [0, 1, 2, 3, 4]
baselines: []
final_timings: 3
