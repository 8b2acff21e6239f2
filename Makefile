# Each target does whatever set-up it needs. docs/building.md says what goes where.
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/supple
BUILD ?= build
VENV := $(CACHE)/venv

# For `make bench`.
SEED ?= 0
WORKLOADS ?=
INDUCTOR ?=

RUN := PATH="$(abspath $(BUILD)):$(VENV)/bin:$$PATH" PYTHONPATH="$(CURDIR)/python"
# Clones in different folders share what they compile.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := true

CXX_FILES = $(shell find src tests -name '*.cpp' -o -name '*.h')
CLANG_VERSION := 22

.PHONY: demo test test-full test-cuda bench bench-torch-compile bench-cuda lint docs format build system clean

demo: build
	$(RUN) python examples/demo.py

test: build
	$(BUILD)/supple_tests --gtest_brief=1
	$(RUN) python -m pytest -q -m "not full and not gpu"

test-full: build $(VENV)/requirements-full.txt
	$(BUILD)/supple_tests --gtest_brief=1
	$(RUN) python -m pytest -q -m "not gpu"

test-cuda: build
	$(RUN) python -m pytest -q -m gpu

bench: build
	$(RUN) python bench/run.py --seed $(SEED) $(if $(INDUCTOR),--inductor) $(WORKLOADS)

bench-torch-compile: build
	$(RUN) python bench/run.py --torch-compile --seed $(SEED) $(WORKLOADS)

bench-cuda: build
	$(RUN) python bench/run.py --device cuda --seed $(SEED) $(if $(INDUCTOR),--inductor) $(WORKLOADS)

lint: build
	scripts/install-system-packages clang-format-$(CLANG_VERSION) clang-tidy-$(CLANG_VERSION)
	@clang-format-$(CLANG_VERSION) --dry-run --Werror $(CXX_FILES)
	$(RUN) ruff check --no-cache
	$(RUN) ruff format --no-cache --check
	$(RUN) mypy --cache-dir "$(CACHE)/mypy"
	$(RUN) run-clang-tidy-$(CLANG_VERSION) -quiet -hide-progress -p $(BUILD) '^$(CURDIR)/(src|tests)/'

docs: build
	$(RUN) python scripts/list_operators.py > docs/operators.md
	$(RUN) python scripts/list_aten_parameters.py > src/frontend/mlir/aten_parameters.inc

format: $(VENV)/requirements-dev.txt
	scripts/install-system-packages clang-format-$(CLANG_VERSION)
	@clang-format-$(CLANG_VERSION) -i $(CXX_FILES)
	$(RUN) ruff format --no-cache

build: $(BUILD)/build.ninja $(VENV)/requirements-dev.txt
	cmake --build $(BUILD) --parallel $(shell nproc)

$(BUILD)/build.ninja: | $(VENV)/requirements-dev.txt
	cmake -S . -B $(BUILD) -G Ninja -DSUPPLE_BUILD_PYTHON=ON -DSUPPLE_BUILD_TESTS=ON \
	  -DPython_EXECUTABLE="$(VENV)/bin/python" \
	  $$(command -v ccache >/dev/null && echo -DCMAKE_CXX_COMPILER_LAUNCHER=ccache) $(CMAKE_FLAGS)

# The copy records what is installed.
$(VENV)/requirements-dev.txt: requirements-dev.txt | system
	test -x "$(VENV)/bin/pip" || $(PYTHON) -m venv "$(VENV)"
	cmp -s $< "$@" || "$(VENV)/bin/python" -m pip install --progress-bar off -r $<
	cp $< "$@"

$(VENV)/requirements-full.txt: requirements-full.txt $(VENV)/requirements-dev.txt
	cmp -s $< "$@" || "$(VENV)/bin/python" -m pip install --progress-bar off -r $<
	cp $< "$@"

system:
	@PYTHON=$(PYTHON) scripts/install-system-packages

clean:
	rm -rf $(BUILD) python/supple/_core.*.so python/supple.dist-info
