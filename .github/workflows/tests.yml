name: tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1" # A new release of a library can break us without any commit.

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    name: ${{ matrix.step }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        step: [test, package, asan, tsan, oldest]
        python: ["3.11"]
        include:
          - step: readme
            python: "3.13"
          - step: free-threaded
            python: "3.14t"
          - step: newest
            python: "3.15"
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The package step installs from this clone.
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run ${{ matrix.step }}
        env:
          UV_TORCH_BACKEND: cpu

  platforms:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.11", "3.14t"]
        include:
          - { os: ubuntu-24.04, python: "3.12" }
          - { os: ubuntu-24.04, python: "3.14" }
          - { os: ubuntu-24.04, python: "3.15" }
          - { os: ubuntu-24.04, python: "3.15t" }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: pip install ".[test]"
      - run: pytest
