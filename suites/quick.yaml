# A first verdict, in about 5 minutes on 2 cores. Three short searches a model can show only a large difference.
name: quick
networks: [bert_tiny]
models:   # the first is the reference
  - {name: xgboost, weights: shipped}
  - {name: footprint, weights: shipped}
  - random
budget: {trials: 48, seconds: 40}
seeds: [0, 1, 2]
