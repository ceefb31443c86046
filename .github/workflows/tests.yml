name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
        target: [test]
        include:
          - {python: "3.11", target: test-tensorflow}
          - {python: "3.11", target: test-sanitized}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update && sudo apt-get install -y libjpeg-dev libdeflate-dev libwebp-dev espeak-ng
      - run: make ${{ matrix.target }}
