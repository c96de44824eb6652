name: Benchmarks

on:
  pull_request:
    paths: [csrc/**, src/**, setup.py, benchmarks/suite/**, asv.conf.json, .github/workflows/benchmarks.yml]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Both commits run on the same machine. HEAD is the pull request merged into its base, which is HEAD's first parent.
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make bench BASE=HEAD^1 | tee asv.log
      - name: Show what changed
        if: ${{ !cancelled() }}
        run: sed -n '/^| Change/,$p' asv.log >> "$GITHUB_STEP_SUMMARY"
