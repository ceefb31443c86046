PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
TF_VENV ?= .venv-tensorflow
VISION_VENV ?= .venv-vision
SANITIZED_VENV ?= .venv-sanitized
PYTHONS ?= python3.11 python3.12 python3.13
BIN := $(VENV)/bin
CXX_SOURCES := $(shell find native -name '*.cpp' -o -name '*.h')

# Packages are installed without bytecode. Unless Python may write it, each process of the tests compiles torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test test-vision test-gpu test-thorough test-tensorflow test-sanitized test-installs soak
.PHONY: docs test-arm lint format wheel fuzz fuzz-coco fuzz-ctf fuzz-jpeg fuzz-png fuzz-webp fuzz-records bench bench-cntk peers headers

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py $(if $(PHOTOS),"$(PHOTOS)")

PYTEST := $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
FAST_TESTS := tests/laws tests/operators tests/engine tests/test_tensor.py tests/release/test_stored.py \
	-k 'not process and not descriptors and not lanes_resume and not lanes_give'
check: lint
	$(PYTEST) $(FAST_TESTS) $(ARGS)

test: lint
	$(PYTEST) --ignore tests/vision $(ARGS)
	$(if $(ARGS),,@$(MAKE) --no-print-directory --jobs 2 --output-sync test-vision docs)

docs: $(VENV)/.test
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs

test-vision: $(VISION_VENV)/.vision
	$(VISION_VENV)/bin/python -m pytest -q tests/vision $(ARGS)

test-thorough:
	THOROUGH=1 $(MAKE) --no-print-directory test test-vision ARGS="--timeout 3600 $(ARGS)"

# It needs no network: it builds and runs with the packages that $(PYTHON) has, and changes none of them.
test-gpu:
	$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit(f"torch {torch.__version__} sees no GPU")'
	$(PYTHON) -m pip install --quiet --no-index --no-build-isolation --no-deps --upgrade --target build/gpu .
	PYTHONPATH=build/gpu:$$PYTHONPATH $(PYTHON) -m pytest -q --noconftest tests/frameworks/test_cuda.py
	PYTHONPATH=build/gpu:$$PYTHONPATH $(PYTHON) benchmarks/gpu_wait.py $(if $(PHOTOS),"$(PHOTOS)") $(ARGS)

# It has a build of its own, and borrows all other packages from the tests' environment.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
test-sanitized: $(VENV)/.test
	$(PYTHON) -m venv $(SANITIZED_VENV)
	$(BIN)/python $(SITE) > "$$($(SANITIZED_VENV)/bin/python $(SITE))/borrowed.pth"
	CXX=g++ CXXFLAGS="$(SANITIZERS)" $(SANITIZED_VENV)/bin/pip install --quiet --no-deps --ignore-installed \
		-Ccmake.build-type=RelWithDebInfo -Cinstall.strip=false --editable .
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:allocator_may_return_null=1:alloc_dealloc_mismatch=0 \
		$(SANITIZED_VENV)/bin/python -m pytest -q --capture sys --timeout 1200 --ignore tests/vision \
		-k 'not forks_in_the_midst and not cluster_of_two_nodes' $(ARGS)

test-installs:
	$(PYTHON) tests/release/check_installs.py $(PYTHONS)

test-arm: $(VENV)/.test
	$(BIN)/python tests/release/check_arm.py

# Left to itself, glibc keeps a share of the freed batches that wanders by tens of MB, and would pass for a leak.
soak: $(VENV)/.test
	MALLOC_MMAP_THRESHOLD_=131072 $(BIN)/python tests/hard_use/soak.py $(ARGS)

# The wheel is built from the sdist, and auditwheel copies libjpeg-turbo, libdeflate and libwebp into it.
wheel:
	rm -rf build/wheel
	$(PYTHON) -m venv build/wheel/tools
	build/wheel/tools/bin/pip install --quiet auditwheel build patchelf
	build/wheel/tools/bin/python -m build --outdir build/wheel -Ccmake.define.FEEDLINE_FOR_RELEASE=ON
	PATH="$(CURDIR)/build/wheel/tools/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl
	cp build/wheel/*.tar.gz dist

# torchvision needs another torch than the other tests. All else is borrowed from their environment.
$(VISION_VENV)/.vision: tests/vision/requirements.txt | $(VENV)/.test
	$(PYTHON) -m venv $(VISION_VENV)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$($(VISION_VENV)/bin/python $(SITE))/borrowed.pth"
	$(VISION_VENV)/bin/pip install --quiet --no-compile --requirement $<
	@touch $@

# TensorFlow is large, so the tests that need it have an environment of their own.
test-tensorflow:
	@$(MAKE) --no-print-directory VENV=$(TF_VENV) $(TF_VENV)/.demo
	$(TF_VENV)/bin/pip install --quiet tensorflow-cpu pyarrow pytest pytest-timeout
	$(TF_VENV)/bin/pytest -q tests/frameworks/test_tensorflow.py

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: $(VENV)/.test
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(CXX_SOURCES)

# Needs clang with its sanitizer runtimes (on Debian: clang and libclang-rt-dev).
FUZZ_SECONDS ?= 60
FUZZ_CXX := clang++ -std=c++17 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Inative
FUZZ_RUN := -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=build/fuzz/
fuzz: fuzz-coco fuzz-ctf fuzz-jpeg fuzz-png fuzz-webp fuzz-records

fuzz-ctf:
	mkdir -p build/fuzz/ctf
	$(FUZZ_CXX) native/fuzz/ctf.cpp $(addprefix native/ctf/,index.cpp parse.cpp short_numbers.cpp) -o build/fuzz/fuzz_ctf
	build/fuzz/fuzz_ctf $(FUZZ_RUN) -max_len=512 build/fuzz/ctf tests/cntk/cases/ctf

fuzz-records:
	mkdir -p build/fuzz/records
	$(FUZZ_CXX) native/fuzz/records.cpp $(addprefix native/records/,crc32c.cpp csv.cpp csv_kinds.cpp json.cpp) \
		$(addprefix native/records/,json_array.cpp json_survey.cpp parquet.cpp tar.cpp tfrecord.cpp) -o build/fuzz/fuzz_records
	build/fuzz/fuzz_records $(FUZZ_RUN) -max_len=256 -dict=native/fuzz/json.dict build/fuzz/records

IMAGE_SOURCES := $(filter-out %/bindings.cpp,$(wildcard native/image/*.cpp native/image/*/*.cpp native/image/*/*/*.cpp))
fuzz-coco:
	mkdir -p build/fuzz/coco
	$(FUZZ_CXX) native/fuzz/coco.cpp $(filter-out %/bindings.cpp,$(wildcard native/coco/*.cpp)) native/records/json.cpp \
		$(addprefix native/image/,file.cpp orientation.cpp) -o build/fuzz/fuzz_coco
	build/fuzz/fuzz_coco $(FUZZ_RUN) -max_len=512 -dict=native/fuzz/json.dict build/fuzz/coco native/fuzz/coco

fuzz-jpeg fuzz-png fuzz-webp: fuzz-%: $(VENV)/.demo
	mkdir -p build/fuzz/$*
	$(BIN)/python native/fuzz/picture_seeds.py $* build/fuzz/$*
	$(FUZZ_CXX) $(addprefix -DFEEDLINE_HAS_,JPEG PNG WEBP) native/fuzz/$*.cpp $(IMAGE_SOURCES) \
		-ljpeg -ldeflate -lwebpdemux -lwebp -o build/fuzz/fuzz_$*
	PILLOW_ORACLE="$(BIN)/python native/fuzz/pillow_oracle.py" build/fuzz/fuzz_$* $(FUZZ_RUN) -max_len=8192 build/fuzz/$*

# The benchmarks have an environment of their own, because torchvision needs another torch than the tests.
bench:
	@$(MAKE) --no-print-directory VENV=$(BENCH_VENV) $(BENCH_VENV)/.demo
	$(BENCH_VENV)/bin/python benchmarks/race.py $(if $(PHOTOS),--photos "$(PHOTOS)") $(ARGS)

bench-cntk: $(VENV)/.demo
	$(BIN)/python benchmarks/cntk_race.py "$(CNTK_PYTHON)" $(if $(PHOTOS),--photos "$(PHOTOS)") $(ARGS)

peers:
	@$(MAKE) --no-print-directory VENV=$(BENCH_VENV) $(BENCH_VENV)/.demo
	$(BENCH_VENV)/bin/pip install --quiet --requirement benchmarks/peers.txt

# A build without them leaves pictures to Pillow, and the tests of the native decoders are skipped.
# espeak-ng speaks for the test of Whisper.
HEADERS := libjpeg-dev libdeflate-dev libwebp-dev espeak-ng
headers:
	@if ! command -v dpkg >/dev/null || dpkg -s $(HEADERS) >/dev/null 2>&1; then :; \
	elif [ "$$(id -u)" = 0 ]; then apt-get update -qq && apt-get install -qq --yes $(HEADERS); \
	else echo "For all tests: sudo apt-get install $(HEADERS)"; fi

$(VENV)/.test: | headers

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp per extra. The C++ is rebuilt when it changes; the Python is used in place.
# pip uses one core, so it installs the requirements while the C++ is compiled.
REQUIREMENTS = -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*p["dependencies"], *p["optional-dependencies"]["$*"], sep="\n")'
$(VENV)/.demo $(VENV)/.test: $(VENV)/.%: pyproject.toml CMakeLists.txt $(CXX_SOURCES) | $(BIN)/python
	@echo "Building feedline[$*] in $(VENV)"
	@$(BIN)/python $(REQUIREMENTS) > $@.txt
	$(BIN)/pip install --quiet --no-compile --requirement $@.txt & \
		nice $(BIN)/pip install --quiet --no-compile --no-deps --editable .; built=$$?; wait $$! && exit $$built
	@$(BIN)/python -m compileall -q src
	@touch $@
