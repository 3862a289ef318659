name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Install Rust
        run: |
          rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
          rustup default 1.95.0
      - name: Allow user namespaces, which the sandbox needs
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The end-to-end tests need Linux's network namespaces, so these two get the unit tests and a first launch.
  elsewhere:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95.0 --profile minimal --component clippy
          rustup default 1.95.0
      - run: cargo clippy --locked -p reeve -- -D warnings
      - run: cargo test --locked -p reeve-core
      - name: Run a command under the platform's driver
        env:
          REEVE_HOME: ${{ runner.temp }}/reeve
        run: |
          mkdir -p "$REEVE_HOME"
          [[ $RUNNER_OS != Windows ]] || echo 'sandbox.level = "none"' >"$REEVE_HOME/config.toml"
          cargo run --locked -p reeve -- sandbox -- git --version
