# A short night in our own space, with the bundled nightly's networks, baselines and candidates,
# and about its share of slow scorers.
name: short-night
networks: [resnet18, mobilenet_v2, bert_tiny]
models: [{name: xgboost, weights: shipped}, tenset-mlp, tlp, {name: footprint, weights: shipped}, random]
budget: {trials: 64}
search: {candidates_per_trial: 16}
seeds: [0, 1]
latency_target: {reference: xgboost}
