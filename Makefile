JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory
VENV := build/venv
# The executor is built against this Python's torch. By default one is installed for it.
PYTHON ?= $(CURDIR)/$(VENV)/bin/python
TORCH := $(if $(filter file,$(origin PYTHON)),$(VENV)/torch)

.PHONY: all executor demo configure-tests test test-gpu carry test-long test-sanitize test-threads
.PHONY: test-fuzz benchmark accuracy refit lint format clean

# With the executor, if there is a torch already.
all:
	@scripts/install-packages build $$(python3 -c 'import importlib.util as u; \
	  print("executor" if u.find_spec("torch") else "")' 2>/dev/null)
	cmake --preset default $(CMAKE_FLAGS)
	cmake --build --preset default --parallel $(JOBS) --target programs

executor: $(TORCH)
	@scripts/install-packages build executor
	cmake --preset default -DPIPEPLAN_PYTHON="$(PYTHON)"
	cmake --build --preset default --parallel $(JOBS) --target pipeplan libpipeplan pipeplan-executor

demo: all
	build/bin/pipeplan plan --model wan2.1-t2v-14b --lora 32 --resolution 512x512 --frames 17 \
	  --gpus rtx4080,rtx4090 --for diffusion-pipe

configure-tests: $(VENV)/test
	@scripts/install-packages build executor test
	cmake --preset test -DPIPEPLAN_PYTHON="$(PYTHON)" $(CMAKE_FLAGS)

test: configure-tests
	cmake --build --preset test --parallel $(JOBS)
	ctest --preset test --parallel $(JOBS)
	$(VENV)/bin/pytest tests/accuracy tests/executor tests/exports tests/inputs tests/manual \
	  tests/package tests/properties tests/release tests/reports -q -ra \
	  --numprocesses $(JOBS) --maxprocesses 4 --dist worksteal

# A machine that was only handed build/carry builds nothing.
test-gpu: $(if $(wildcard $(VENV)),,$(if $(wildcard build/carry),,first-build))
	$(if $(wildcard $(VENV)),$(MAKE) executor $(VENV)/test)
	scripts/test-gpu $(PYTEST_FLAGS)

.PHONY: first-build
first-build: executor $(VENV)/test

carry: executor $(VENV)/test
	scripts/carry

test-sanitize:
	@scripts/install-packages build executor test
	cmake --preset sanitize
	cmake --build --preset sanitize --parallel $(JOBS)
	ctest --preset sanitize --parallel $(JOBS)

test-threads: $(VENV)/test
	@scripts/install-packages build
	cmake --preset threads
	cmake --build --preset threads --parallel $(JOBS)
	$(VENV)/bin/pytest tests/threads -q

test-fuzz: $(VENV)/test
	@scripts/install-packages build fuzz
	cmake --preset fuzz
	cmake --build --preset fuzz --parallel $(JOBS)
	$(VENV)/bin/pytest tests/fuzz -q -rP --numprocesses $(JOBS)

# Also the refit of the kernel constants, the estimates against PyTorch's own memory, and the wheel.
test-long: test test-sanitize test-threads test-fuzz $(VENV)/long
	$(VENV)/bin/pytest tests/torch tests/long
	@if [ -d "$${PIPEPLAN_REFERENCE:-../shared/reference}" ]; then \
	  $(VENV)/bin/python data/fit_kernels.py --check; \
	else echo "Skipped the refit: set PIPEPLAN_REFERENCE to the reference data."; fi

benchmark: configure-tests
	cmake --build --preset test --parallel $(JOBS) --target pipeplan_benchmarks programs
	build/benchmarks/pipeplan_benchmarks
	$(VENV)/bin/python benchmarks/search_speed.py
	$(VENV)/bin/python benchmarks/plan_quality.py
	$(VENV)/bin/python benchmarks/partition_speed.py
	$(VENV)/bin/python benchmarks/capacity_speed.py
	$(VENV)/bin/python benchmarks/growth.py
	$(VENV)/bin/python benchmarks/against_pipelining.py
	$(VENV)/bin/python benchmarks/prediction_error.py

# Both read the published runs in $PIPEPLAN_REFERENCE.
accuracy: all $(VENV)/plots
	$(VENV)/bin/python benchmarks/accuracy.py

refit: $(VENV)/plots
	$(VENV)/bin/python data/fit_kernels.py
	$(MAKE) all
	$(VENV)/bin/python benchmarks/accuracy.py --refit
	$(MAKE) all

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
	rm -rf build build-sanitize build-threads build-fuzz
