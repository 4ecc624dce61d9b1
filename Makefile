JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory
VENV := build/venv

.PHONY: all demo test test-long benchmark lint format clean

all:
	@scripts/install-packages build
	cmake --preset default
	cmake --build --preset default --parallel $(JOBS) --target pipeplan

demo: all
	build/bin/pipeplan plan --model wan2.1-t2v-14b --lora 32 --resolution 512x512 --frames 17 \
	  --gpus rtx4080,rtx4090 --for diffusion-pipe

.PHONY: configure-tests
configure-tests:
	@scripts/install-packages build test
	cmake --preset test $(CMAKE_FLAGS)

test: configure-tests
	cmake --build --preset test --parallel $(JOBS)
	ctest --preset test --parallel $(JOBS)

# Sanitizers, the refit of the kernel constants, and the checks against PyTorch.
test-long: test $(VENV)/long
	cmake --preset sanitize
	cmake --build --preset sanitize --parallel $(JOBS)
	ctest --preset sanitize --parallel $(JOBS)
	$(VENV)/bin/pytest tests/torch
	@if [ -d "$${PIPEPLAN_REFERENCE:-../shared/reference}" ]; then \
	  $(VENV)/bin/python data/fit_kernels.py --check; \
	else echo "Skipped the refit: set PIPEPLAN_REFERENCE to the reference data."; fi

benchmark: configure-tests
	cmake --build --preset test --parallel $(JOBS) --target pipeplan_benchmarks
	build/benchmarks/pipeplan_benchmarks

lint: configure-tests $(VENV)/lint
	@scripts/install-packages lint
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" JOBS=$(JOBS) scripts/lint

format: $(VENV)/lint
	@scripts/install-packages lint
	git ls-files '*.h' '*.cpp' | xargs clang-format -i
	$(VENV)/bin/ruff format

$(VENV)/%: scripts/requirements-%.txt
	@scripts/install-packages python
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

clean:
	rm -rf build build-sanitize
