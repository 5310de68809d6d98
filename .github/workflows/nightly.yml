name: nightly

on:
  schedule:
    - cron: "0 22 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs at once would spoil each other's timings.
concurrency:
  group: nightly

defaults:
  run:
    shell: bash

jobs:
  nightly:
    runs-on: [self-hosted, linux, tunebench]
    timeout-minutes: 540
    steps:
      - uses: actions/checkout@v4

      - name: Install
        id: install
        run: |
          python3 -m venv .venv
          .venv/bin/pip install -q -c constraints.txt .
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
          # Outside the workspace, which each checkout cleans.
          echo "NIGHTS=$HOME/tunebench-nights" >> "$GITHUB_ENV"
          echo "NIGHT=$HOME/tunebench-nights/$(date +%F-%H%M%S)" >> "$GITHUB_ENV"

      - name: Run the suite
        run: tunebench run nightly --out "$NIGHT" --deadline 8h

      - name: Report
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          tunebench report "$NIGHT" --format md >> "$GITHUB_STEP_SUMMARY"
          tunebench report "$NIGHT" --out pages/report.html

      - name: Look for a regression
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          status=0
          tunebench history "$NIGHTS" --out pages/history.html > history.txt || status=$?
          { echo '```'; cat history.txt; echo '```'; } | tee -a "$GITHUB_STEP_SUMMARY"
          exit "$status"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: pages
