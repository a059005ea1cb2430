# Builds and tests a binary for each platform. A version tag also publishes them; see docs/testing.md.
name: Build and release

on:
  pull_request:
  push:
    branches: [main]
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.100.1
  # The oldest that Node 26 runs on.
  MACOSX_DEPLOYMENT_TARGET: '13.5'

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, test: host }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, test: host }
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04, test: alpine }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm, test: alpine }
          - { target: x86_64-apple-darwin, runner: macos-15-intel, test: host }
          - { target: aarch64-apple-darwin, runner: macos-15, test: host }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025, test: host }
          - { target: aarch64-pc-windows-msvc, runner: windows-11-arm, test: host }
          - { target: aarch64-linux-android, runner: ubuntu-24.04 }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target ${{ matrix.target }}
      - if: contains(matrix.target, '-unknown-linux-')
        run: |
          python3 -m venv target/zig
          target/zig/bin/pip install -r release/requirements.txt
          echo "$PWD/target/zig/bin" >>"$GITHUB_PATH"
      - run: npm ci --ignore-scripts
      - run: node release/build.mjs ${{ matrix.target }}
      - run: npm run build:js
      - if: matrix.test == 'host'
        run: npm test --ignore-scripts
      - if: matrix.test == 'alpine'
        run: docker run --rm -v "$PWD:/project" -w /project node:26-alpine sh -c 'npm ci --ignore-scripts && node __test__/run.mjs'
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: '*.node'
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    # Trusted publishing: npm takes this run's identity, and records it as the packages' provenance.
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: actions/download-artifact@v8
        with:
          path: artifacts
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: npm ci --ignore-scripts
      - run: npm run notices -- --check
      - run: release/publish
        env:
          NPM_CONFIG_ACCESS: public
