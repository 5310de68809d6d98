self-hosted-runner:
  labels: [tunebench]
