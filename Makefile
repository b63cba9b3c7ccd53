PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal
# moderngl loads libGL.so and libEGL.so, which only the -dev packages have.
HAS_X := command -v Xvfb && $(BIN)/python -c 'from ctypes import CDLL; [*map(CDLL, [\"libGL.so\", \"libEGL.so\", \"libGLX_mesa.so.0\"])]'
# Images often set this, and then each of the tests' many processes compiles the whole package.
unexport PYTHONDONTWRITEBYTECODE

DRIVERS := $(filter-out common,$(basename $(notdir $(wildcard tools/drivers/*.sh))))
OTHERS := mesa26 angle
ON_OTHERS = for other in $(OTHERS); do echo "On $$other"; .venv/drivers/$$other/run $(PYTEST) -q

.PHONY: demo test test-all lint bench report accuracy gpus driver tfjs $(DRIVERS)

# `make demo PHOTO=yours.jpg` grades your own picture.
demo: driver
	$(BIN)/python examples/grade_photo.py $(if $(PHOTO),"$$PHOTO")

test: driver .venv/dev .venv/node .venv/accelerate $(OTHERS)
	tools/apt-install.sh glslang-tools command -v glslangValidator
	tools/apt-install.sh curl command -v curl
	tools/apt-install.sh graphviz command -v dot
	tools/apt-install.sh chromium command -v chromium
	tools/apt-install.sh "xvfb libgl1 libgl-dev libegl-dev libglx-mesa0" sh -c "$(HAS_X)"
	PYTHONPATH=.venv/accelerate $(PYTEST) -q tests/runtime/test_devices.py tests/api/test_resident.py -m "not slow" --others=5
	$(PYTEST) -q -m "not slow" --validate --others=5 --whole=test_ops.py
	$(ON_OTHERS) -m "not slow and not system_driver" --sample=37 --whole=test_ops.py --also=science || exit; done

test-all: test shims wine newest .venv/detr.onnx
	$(PYTEST) -q -m "not slow" --validate
	$(PYTEST) -q -m slow
	$(ON_OTHERS) -m "not system_driver" || exit; done

lint: .venv/dev .venv/node
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	.venv/node/node_modules/.bin/biome check

bench: driver .venv/dev tfjs .venv/detr.onnx
	tools/apt-install.sh chromium command -v chromium
	$(BIN)/python -m benchmarks.run $(if $(CHART),--chart "$$CHART")

# Tests and measures whatever device is found. It installs nothing, and so needs no network.
report:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -m benchmarks.report

# Measures every op again, and rewrites the tables in docs/accuracy.md.
accuracy: driver .venv/dev
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.special_accuracy
	$(BIN)/python -m benchmarks.complex_accuracy

# Has the compilers for real GPUs count each workload's instructions, and rewrites the table in docs/gpus.md.
gpus: shims .venv/dev
	$(BIN)/python -m tools.gpu_table

driver: .venv/demo
	tools/apt-install.sh "libegl1 libegl-mesa0 libgl1-mesa-dri" $(BIN)/fusegl devices

$(BIN)/pip:
	tools/apt-install.sh python3-venv $(PYTHON) -c "import ensurepip"
	$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('fusegl needs Python 3.11 or later: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv

.venv/demo .venv/dev: .venv/%: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --constraint constraints.txt --editable ".[$*]"
	touch $@

# `make mesa26` installs that driver beside the system's, and `.venv/drivers/mesa26/run COMMAND` uses it.
$(DRIVERS): %: .venv/drivers/%/run

.venv/drivers/%/run: tools/drivers/%.sh tools/drivers/common.sh | driver
	$< $(@D)

.venv/drivers/wine/run .venv/drivers/newest/run: pyproject.toml constraints.txt

# The other PyOpenGL that fusegl supports, to put in front of the pinned one.
.venv/accelerate: | $(BIN)/pip
	$(PIP) --no-deps --target $@ PyOpenGL==3.1.10 PyOpenGL-accelerate==3.1.10

# Biome lints the JavaScript, and the tests have TypeScript read the declarations that an export writes.
.venv/node: package.json | $(BIN)/pip
	tools/apt-install.sh npm command -v npm
	mkdir -p $@.new && cp $< $@.new && npm install --silent --no-package-lock --prefix $@.new
	rm -rf $@ && mv $@.new $@ && touch $@

# The benchmark's peer in the browser: its three bundles, without the packages that they are built from.
tfjs: .venv/tfjs

.venv/tfjs: | .venv/node
	mkdir -p $@.new && cd $@.new && for part in "" -core -backend-webgl; do \
		tar xzf "$$(npm pack --silent @tensorflow/tfjs$$part@4.22.0)" --strip-components=2 package/dist/tf$$part.min.js || exit; done
	rm $@.new/*.tgz && mv $@.new $@

# A real detector, as PyTorch exports it. PyTorch is large, so it goes again afterwards.
.venv/detr.onnx: tools/export_detr.py | .venv/dev
	$(PIP) --target .venv/torch torch==2.13.0
	PYTHONPATH=.venv/torch $(BIN)/python -m tools.export_detr $@
	rm -r .venv/torch
