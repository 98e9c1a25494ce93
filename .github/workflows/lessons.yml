name: Run the lessons

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  lessons:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        # An empty version makes setup-python read .python-version.
        python: ["", "3.15"]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          python-version-file: ${{ !matrix.python && '.python-version' || '' }}
      - run: python -m pip install -c binder/pins.txt -e ".[test]"
      - run: python -c "import omibench_lite as ob; ob.datasets.download_all()"
      # No skip is allowed, so the lessons on downloaded studies must run too.
      - run: >-
          python -m pytest --nbval --nbval-current-env --allowed-skips='^$'
          tests/test_changed_settings.py notebooks/*.ipynb
