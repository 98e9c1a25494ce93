WORKERS ?= 2

# A pyenv shim fails here if pyenv lacks the version in .python-version, so each
# command is also tried outside this directory.
print_executable = $(1) -c 'import sys; print(sys.executable)' 2>/dev/null
find_python = $(shell $(call print_executable,$(1)) || (cd / && $(call print_executable,$(1))))
ifdef PYTHON
INTERPRETER := $(call find_python,$(PYTHON))
else
INTERPRETER := $(or $(call find_python,python$(shell cat .python-version)),$(call find_python,python3))
endif
VERSION := $(shell "$(INTERPRETER)" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)

# One environment for each extra in pyproject.toml and each Python version.
BENCH = .venv-bench-$(VERSION)
BOOK = .venv-book-$(VERSION)
LAB = .venv-lab-$(VERSION)
SURVIVAL = .venv-survival-$(VERSION)
TEST = .venv-test-$(VERSION)
PINS = binder/pins.txt

# The measurements and the parallel tests both assume one thread a process.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
COMPILE_PINS = uv pip compile pyproject.toml --universal --no-annotate --no-header --quiet \
	--python-version $(shell cat .python-version)

.PHONY: book lab test test-survival lint data notebooks seeds explorer \
	bench bench-survival accuracy checks coverage information own_study planning sparse \
	pins clean

# Sphinx does not repeat its warnings for unchanged pages, so each build is a full one.
book: $(BOOK)/installed
	rm -rf _build/html _build/.doctrees _build/jupyter_execute
	$(BOOK)/bin/jupyter-book build . -W -n --keep-going

lab: $(LAB)/installed
	$(LAB)/bin/jupyter lab $(firstword $(sort $(wildcard notebooks/*.ipynb))) \
		--ServerApp.root_dir=.

# loadscope keeps a notebook's cells in one process and in order. Without reordering,
# the long test modules start first and the short notebooks balance the load.
test: $(TEST)/installed
	$(ONE_THREAD) $(TEST)/bin/pytest -n $(WORKERS) --dist loadscope --no-loadscope-reorder \
		--doctest-modules --nbval --nbval-current-env $(PYTEST_ARGS) \
		tests omibench_lite notebooks/*.ipynb

# Only the marked modules are collected: the others import what this environment lacks.
test-survival: $(SURVIVAL)/installed
	$(ONE_THREAD) $(SURVIVAL)/bin/pytest -m scikit_survival $(PYTEST_ARGS) \
		$$(grep -l 'mark\.scikit_survival' tests/test_*.py)

lint: $(TEST)/installed
	$(TEST)/bin/ruff check .
	$(TEST)/bin/ruff format --check .
	$(TEST)/bin/mypy

data: $(TEST)/installed
	$(TEST)/bin/python -c 'import omibench_lite as ob; ob.datasets.download_all()'

notebooks: $(TEST)/installed
	$(TEST)/bin/python book/_tools/api_page.py
	$(TEST)/bin/python book/_tools/lessons.py build $(LESSONS)

seeds: $(TEST)/installed
	$(TEST)/bin/python book/_tools/lessons.py seeds $(LESSONS)

explorer: $(TEST)/installed
	$(ONE_THREAD) $(TEST)/bin/python book/_tools/explorer.py

bench: $(BENCH)/installed
	$(ONE_THREAD) TQDM_DISABLE=1 $(BENCH)/bin/python -m benchmarks.speed $(CASES)
	$(ONE_THREAD) $(BENCH)/bin/python -m benchmarks.reading
	$(ONE_THREAD) $(BENCH)/bin/python -m benchmarks.cohorts

bench-survival: $(SURVIVAL)/installed
	$(ONE_THREAD) $(SURVIVAL)/bin/python -m benchmarks.speed survival

accuracy checks coverage information own_study planning sparse: $(BENCH)/installed
	$(ONE_THREAD) $(BENCH)/bin/python -m benchmarks.$@

# Needs uv. Existing pins are kept; delete the files first to upgrade them all.
pins:
	$(COMPILE_PINS) --extra test --extra bench --output-file binder/pins.txt
	$(COMPILE_PINS) --extra survival --output-file binder/pins-survival.txt

clean:
	rm -rf _build .venv-*

# scikit-survival needs an older scikit-learn, so it has its own pins.
$(SURVIVAL)/installed: PINS = binder/pins-survival.txt
$(SURVIVAL)/installed: binder/pins-survival.txt

.venv-%-$(VERSION)/installed: pyproject.toml binder/pins.txt
	@"$(INTERPRETER)" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null || { \
		echo "PYTHON must be Python 3.14 or newer, as in \`make PYTHON=python3.15\`;" \
			"$(or $(PYTHON),python3) is $(or $(VERSION),not installed)." >&2; exit 1; }
	"$(INTERPRETER)" -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -c $(PINS) -e ".[$*]"
	touch $@
