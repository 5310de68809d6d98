# The network of `papers/stock-like-for-like`, with shipped weights, our graph and our space. Live.
name: stock-defaults
networks: [bert_tiny]
models: [{name: footprint, weights: shipped}]
budget: {seconds: 40}
seeds: [0, 1, 2]
baselines: []
final_timings: 3
