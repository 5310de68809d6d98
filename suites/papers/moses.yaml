# Moses (Zhao et al. 2022): on a CPU that its weights have not seen, against its baselines. In replay.
name: moses
targets: [{name: skylake, replay: shipped/skylake}]
models:
  - {name: moses, label: fine-tuned, transferable: 1, adversarial: 0, stop_variation: 0}
  - {name: moses, label: frozen, frozen: true, stop_variation: 0}
  - {name: moses, label: cold, weights: none, stop_variation: 0}
  - moses
budget: {trials: 720}   # its controller judges a task after six rounds
seeds: [0, 1, 2, 3, 4]
search: {candidates_per_trial: 10}
latency_target: {reference: fine-tuned}
