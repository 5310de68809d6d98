# Moses (Zhao et al. 2022): on the second device, against its baselines. In replay.
# The shipped weights have seen that device. For transfer, name weights that were trained on shipped/train alone.
name: moses
targets: [{name: second, replay: shipped/second/test}]
models:
  - {name: moses, label: fine-tuned, transferable: 1, adversarial: 0, stop_variation: 0}
  - {name: moses, label: frozen, frozen: true, stop_variation: 0}
  - {name: moses, label: cold, weights: none, stop_variation: 0}
  - moses
budget: {trials: 160}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
search: {candidates_per_trial: 5}   # at 40, every round would see all of a task's records, and all seeds be alike
latency_target: {reference: fine-tuned}
