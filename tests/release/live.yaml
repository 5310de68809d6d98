# A suite with the keys of release 0.1.0.
name: released
plugins: [plugin.py]
networks:
  - {name: dense, label: small, m: 8, n: 16, k: 16, fusion_depth: 4, latency_target: {reference: mine}}
targets:
  - {name: plain, tvm: {kind: llvm}, threads: 1}
models:
  - {name: inner-tile, label: mine, start: 8, weights: none}
  - every-view
budget: {trials: 3, seconds: 5m}
seeds: [7]
latency_target: {within: 1.2}
search: {name: annealing, candidates_per_trial: 2, trials_per_round: 4, exploration: 0.1, diversity: 2}
baselines: [untuned, torch]
final_timings: 1
timeouts: {build: 60s, run: 30s, model: 180s, device: 10m}
collect: {held_out: [], held_out_tasks: 2, held_out_share: 0.3, random_share: 0.5, repeat_share: 0}
