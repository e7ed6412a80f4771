PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test suites test-newest test-engines lint browser firefox java clean

# On macOS, torch and LightGBM crash on several threads unless they load the same copy of OpenMP.
ifeq ($(shell uname),Darwin)
ONE_OPENMP = DYLD_LIBRARY_PATH="$$(echo "$(CURDIR)"/.venv/lib/python*/site-packages/torch/lib)"
endif

demo: .venv/.installed
	$(ONE_OPENMP) $(BIN)/fairfront demo --out fairfront-demo --force

docs: .venv/.installed-docs
	rm -rf site
	$(ONE_OPENMP) $(BIN)/python -m manual site

# The tests' tables are small, so two processes of one thread beat one of two threads.
test: lint browser
	$(ONE_OPENMP) OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

# The simulations and examples, and then the plain oracle and the planted breaches on many more mixtures.
suites: .venv/.installed-test browser firefox
	$(ONE_OPENMP) OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m slow
	$(ONE_OPENMP) OMP_NUM_THREADS=1 FAIRFRONT_MIXTURES=2000 $(BIN)/pytest --numprocesses 2 -m "not slow" tests/suites

# The tests on Python 3.13 or later, for which pip picks newer libraries. torch is left out, as pip would fetch CUDA.
test-newest: .venv-newest/.installed browser
	OMP_NUM_THREADS=1 .venv-newest/bin/pytest --numprocesses 2 --dist loadfile -m "not slow"

# Spark, Dask and Ibis, and the guide's MLflow. They hold some libraries back, so they have an environment of their own.
test-engines: .venv-engines/.installed java
	OMP_NUM_THREADS=1 FAIRFRONT_ENGINES=spark,dask,ibis .venv-engines/bin/pytest tests/engines tests/suites/test_engines.py

java:
	@java -version 2>/dev/null || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq default-jre-headless; }

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The report is tested in a real browser: $CHROMIUM, one on the PATH, or Debian's package.
browser:
	@[ -n "$$CHROMIUM" ] || command -v chromium || command -v chromium-browser || command -v google-chrome || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq chromium; }

# The pages' layout is tested in a second one too: $FIREFOX, one on the PATH, or Debian's package.
firefox:
	@[ -n "$$FIREFOX" ] || command -v firefox-esr || command -v firefox || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq firefox-esr; }

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q torch==2.13.0 || echo "This Python has no torch 2.13.0, so pip picks another."
	$(BIN)/pip install -q -e ".[torch]"
	touch $@

.venv-newest/.installed: pyproject.toml
	"$${NEWEST_PYTHON:-$$(.ci/newest-python)}" -m venv --clear .venv-newest
	.venv-newest/bin/pip install -q -e ".[test-without-torch]"
	touch $@

.venv-engines/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-engines
	.venv-engines/bin/pip install -q -e ".[test-engines]"
	touch $@

# `make .venv/.installed-NAME` adds the extra NAME.
.venv/.installed-%: .venv/.installed
	$(BIN)/pip install -q -e ".[$*]"
	touch $@

clean:
	rm -rf .venv .venv-newest .venv-engines .python-newest fairfront-demo site
