site_name: tunebench
site_dir: build/site
theme: readthedocs
exclude_docs: |
  *.py
  __pycache__/
markdown_extensions:
  - toc: {permalink: true}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - Guides:
      - guides/suites.md
      - guides/networks.md
      - guides/targets.md
      - guides/models.md
      - guides/reports.md
      - guides/tune.md
      - guides/research.md
      - guides/plugins.md
      - guides/rank.md
      - guides/data.md
      - guides/training.md
      - guides/nightly.md
      - guides/cluster.md
      - guides/python.md
      - guides/tvm.md
      - guides/extending.md
  - How it works:
      - method.md
      - compiler.md
      - architecture.md
      - formats.md
  - Results:
      - results.md
      - results/plain-tvm.md
      - results/leaderboard.md
      - results/nightly.md
      - results/long-search.md
      - results/bayesian.md
      - results/claims.md
      - results/runtimes.md
      - results/accuracy.md
      - results/learning-curves.md
      - results/settings.md
      - results/dense-tables.md
      - results/gpu-constants.md
      - performance.md
  - Reference:
      - reference/commands.md
      - reference/suite.md
      - reference/models.md
      - reference/python.md
      - reference/json.md
      - reference/stored.md
      - Operators: reference/operators.md
