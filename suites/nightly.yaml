# One night's comparison. `tunebench check nightly` estimates its duration on your machine,
# and `tunebench run nightly --deadline 06:30` ends it in time.
name: nightly
networks: [resnet18, mobilenet_v2, bert_tiny]
models: [xgboost, lightgbm, footprint, random]   # the first is the reference
budget: {trials: 512, seconds: 5m}
seeds: [0, 1, 2, 3, 4]
latency_target: {reference: xgboost}
