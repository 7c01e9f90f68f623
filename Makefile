# Each target makes the environment that it needs, and updates it when pyproject.toml changes.

PYTHON ?= python3
PYTEST_FLAGS ?= -n auto --maxprocesses 4 --dist loadgroup
MODELS ?= build/models

# Many tests start a new Python, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

DEVELOP := .venv-develop/bin
BENCH := .venv-bench/bin
MODEL_NAMES := resnet50 mobilenet_v2 encoder lstm mlp

.PHONY: demo test lint generate bench

demo: .venv/installed
	.venv/bin/headrace demo

test: .venv-develop/installed
	$(DEVELOP)/pytest $(PYTEST_FLAGS)

lint: .venv-develop/installed
	$(DEVELOP)/ruff check
	$(DEVELOP)/ruff format --check
	$(DEVELOP)/mypy
	$(DEVELOP)/lint-imports
	$(DEVELOP)/python tools/index_ops.py --check
	$(DEVELOP)/python tools/index_v1.py --check
	$(DEVELOP)/python tools/ops_table.py --check
	$(DEVELOP)/python tools/api_table.py --check
	$(DEVELOP)/python tools/c_api_table.py --check
	$(DEVELOP)/python tools/unicode_scripts.py --check

generate: .venv-develop/installed
	$(DEVELOP)/python tools/index_ops.py
	$(DEVELOP)/python tools/index_v1.py
	$(DEVELOP)/python tools/ops_table.py
	$(DEVELOP)/python tools/api_table.py
	$(DEVELOP)/python tools/c_api_table.py
	$(DEVELOP)/python tools/unicode_scripts.py
	$(DEVELOP)/python -m tools.snapshot

bench: .venv-bench/installed $(MODEL_NAMES:%=$(MODELS)/%/case.json)
	$(BENCH)/python benchmarks/imports.py
	$(BENCH)/python benchmarks/peak.py
	$(BENCH)/python benchmarks/compare.py $(MODELS)
	$(BENCH)/python benchmarks/start.py $(MODELS)
	$(BENCH)/python benchmarks/growth.py
	$(BENCH)/python benchmarks/neighbour.py $(MODELS)/mobilenet_v2

$(MODELS)/%/case.json: benchmarks/make_models.py | .venv-bench/installed
	$(BENCH)/python benchmarks/make_models.py $(MODELS) $*

# uv installs this one in a fraction of pip's time. tf-keras is the oracle for TF1's layers; it asks
# for the `tensorflow` distribution, which would overwrite `tensorflow-cpu`.
.venv-develop/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(DEVELOP)/python -m pip install --quiet --disable-pip-version-check uv
	$(DEVELOP)/uv pip install --quiet --python $(DEVELOP)/python --editable ".[test,lint]"
	$(DEVELOP)/uv pip install --quiet --python $(DEVELOP)/python --no-deps "tf-keras==2.22.*"
	touch $@

.venv-bench/installed: EXTRAS := [bench]
.venv/installed .venv-bench/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS)"
	touch $@
