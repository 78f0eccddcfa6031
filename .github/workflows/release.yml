name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install cargo-lambda==1.9.2 ziglang==0.17.1
      - run: rustup toolchain install 1.100 --profile minimal --target aarch64-unknown-linux-gnu && rustup default 1.100
      - name: Package the function
        run: |
          for architecture in x86-64 arm64; do
            cargo lambda build --locked --profile lambda --package xgsi-processor --output-format zip "--$architecture"
            cp target/lambda/xgsi-lambda/bootstrap.zip "xgsi-lambda-$architecture.zip"
          done
      - run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md xgsi-lambda-*.zip
        env:
          GH_TOKEN: ${{ github.token }}
