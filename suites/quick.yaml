# A first look, in about 5 minutes on 2 cores. One seed gives figures, but no verdict.
name: quick
networks: [bert_tiny]
models: [xgboost, footprint, random]   # the first is the reference
budget: {trials: 176, seconds: 100}
seeds: [0]
