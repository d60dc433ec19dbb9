name: Test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      # This runs the linters, and then the README's `cargo test`.
      - run: .ci/run
