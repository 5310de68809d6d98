# Its trials are recorded in replay.json, as release 0.1.0 chose them, with the weights that it shipped.
plugins: [plugin.py]
networks: [bert_tiny]
targets: [{name: reference, replay: shipped/test}]
models:
  - random
  - inner-tile
  - {name: tlp, weights: ../samples/shipped-0.1.0/tlp}
  - {name: footprint, weights: ../samples/shipped-0.1.0/footprint}
  - {name: xgboost, weights: ../samples/shipped-0.1.0/xgboost, frozen: true}
  - {name: cascade, draft: analytical, verify: {name: gnn, weights: ../samples/shipped-0.1.0/gnn}, share: 0.5}
budget: {trials: 32}
seeds: [3]
search: {candidates_per_trial: 2, trials_per_round: 4}
latency_target: {optimum: 1.5}
