name: Nightly

on:
  schedule:
    - cron: "23 2 * * *" # not on the hour, when GitHub drops the most runs
  workflow_dispatch:

permissions: {}

concurrency:
  group: nightly

jobs:
  nightly:
    name: Nightly
    # Another branch must not open or close the issue.
    if: vars.GPU_RUNNER != '' && (github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch)
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 360
    permissions:
      contents: read
      issues: write # for the tracking issue
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"
      - name: Install torchmatrix
        run: pip install .
      - name: Fetch the history
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: reports/history
          key: nightly-history-
          restore-keys: nightly-history-
      - name: Run the matrix
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: torchmatrix nightly --history reports/history --out reports/nightly
      # Pull requests can read the default branch's caches, but cannot write to them.
      - name: Keep the history
        if: ${{ !cancelled() }}
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: reports/history
          key: nightly-history-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: ${{ !cancelled() }}
        with:
          name: nightly
          path: |
            reports/nightly
            reports/history
          overwrite: true
          retention-days: 30
