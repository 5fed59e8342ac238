# Runs the Rust tests on Linux and macOS. `.ci/run` adds the tests with real dev tools, which need Debian.
name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      CARGO_INCREMENTAL: "0"
      # The tests mostly wait, so more of them than there are cores can run at once.
      RUST_TEST_THREADS: "4"
    steps:
      - uses: actions/checkout@v4
        with:
          # The compatibility tests build the released versions from the history.
          fetch-depth: 0
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - name: Install a bash as recent as the tests' scripts need
        if: runner.os == 'macOS'
        run: brew install bash
      - run: cargo test --locked --no-fail-fast
      - name: Run the integration tests with the answers that macOS gives
        if: runner.os == 'Linux'
        run: cargo test --locked --test it
        env:
          TASKWARD_PORTABLE: "1"
