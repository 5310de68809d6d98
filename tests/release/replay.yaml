# Its trials are recorded in replay.json, as release 0.1.0 chose them.
plugins: [plugin.py]
networks: [bert_tiny]
targets: [{name: reference, replay: shipped/test}]
models:
  - random
  - inner-tile
  - tlp
  - {name: footprint, weights: shipped}
  - {name: xgboost, weights: shipped, frozen: true}
  - {name: cascade, draft: analytical, verify: gnn, share: 0.5}
budget: {trials: 32}
seeds: [3]
search: {candidates_per_trial: 2, trials_per_round: 4}
latency_target: {optimum: 1.5}
