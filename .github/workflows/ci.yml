name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - uses: mamba-org/setup-micromamba@v2
      # The oldest Rust that the crates declare.
      - run: rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt && rustup default 1.100
      - run: .ci/run
      - name: Check for security advisories
        run: target/tools/conda/bin/cargo-deny check advisories
