name: checks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"  # a new Numba can break the fast path without any commit here
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.10", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # Not every runtime has a build for every system, so this is a plain install.
      - run: python -m pip install --editable . hypothesis lvis onnx openpyxl pandas pytest scikit-learn shapely
      - run: detectval eval assets/sample/instances.json assets/sample/results.json
      - run: detectval demo
      - run: >-
          python -m pytest -q -m "not frameworks and not browser and not peers"
          tests/jit tests/ops tests/_shapes tests/data tests/yolo tests/io tests/detection tests/compat tests/_tabular

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm]
        python: ["3.10", "3.11", "3.12", "3.13", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable . hypothesis onnx pytest
      - run: python scripts/build_wheel.py
      - run: scripts/check_install.sh dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}-${{ matrix.python }}
          path: dist/*.whl

  newest-numba:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install --editable . hypothesis onnx pytest shapely
      - run: python -m pip install --upgrade --pre numba llvmlite
      - run: >-
          python -m pytest -q -m "not frameworks and not peers"
          tests/jit tests/ops tests/_shapes tests/detection/test_parity.py
