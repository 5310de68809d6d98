# With what stock MetaSchedule has: no weights, TVM's graph and TVM's space. Live.
name: stock-like-for-like
networks: [{name: bert_tiny, passes: tvm}]
models: [{name: footprint, weights: none}]
budget: {seconds: 120}
search: {space: tvm}
seeds: [0, 1, 2]
baselines: []
final_timings: 3
