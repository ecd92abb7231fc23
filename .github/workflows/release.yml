# Builds the packages of every host, and runs the smoke test on each. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-24.04
    container: rust:1.95.0-bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: cargo xtask dist --all
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist

  smoke:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        host: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.host }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: packages
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --no-index --find-links packages probelink
      - run: pip install ziglang==0.15.2
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y bpftrace
      - if: runner.os != 'macOS'
        run: python examples/smoke.py
        env:
          PROBELINK_CC: zig
      - if: runner.os == 'macOS'
        run: python examples/smoke.py
