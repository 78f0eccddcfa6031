name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  packages:
    strategy:
      matrix:
        include:
          - { os: ubuntu-latest, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest }
          - { os: windows-latest }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v4
        with:
          node-version: "26"
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: pip install maturin==1.17.3 cargo-zigbuild ziglang==0.17.1
      # On Linux, Zig links against a glibc that is no newer than Lambda's.
      - name: Build the wheel and the Node library
        env:
          XGSI_ZIG_TARGET: ${{ matrix.target }}
        run: |
          maturin build --manifest-path clients/python/Cargo.toml --out built ${XGSI_ZIG_TARGET:+--zig --compatibility manylinux_2_28}
          node clients/node/build.mjs
          cp clients/node/dist/native/*.node built
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: built

  release:
    needs: packages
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
      - uses: actions/setup-node@v4
        with:
          node-version: "26"
      - uses: actions/download-artifact@v4
        with:
          path: built
          merge-multiple: true
      - name: Pack one npm package for all systems
        working-directory: clients/node
        run: |
          npm ci && npx tsc
          mkdir dist/native && cp ../../built/*.node dist/native
          npm pack --ignore-scripts --pack-destination ../../built
      - name: Pack the construct, with the function for both architectures
        working-directory: infra/cdk
        run: |
          npm ci && npx tsc && node build.mjs x86-64 arm64
          npm pack --ignore-scripts --pack-destination ../../built
      - run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md xgsi-lambda-*.zip built/*.whl built/*.tgz
        env:
          GH_TOKEN: ${{ github.token }}
