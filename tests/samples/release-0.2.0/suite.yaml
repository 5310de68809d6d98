name: released
networks: [{name: conv2d, size: 8, channels: 16, filters: 16}]
targets: [{name: plain, tvm: {kind: llvm}, threads: 1}]
models: [{name: footprint, weights: shipped}, random]
budget: {trials: 6}
search: {candidates_per_trial: 4, trials_per_round: 3}
baselines: [untuned]
final_timings: 2
