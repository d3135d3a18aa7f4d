PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo docs test lint

install: .venv/installed

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable ".[graphs,neural,encoder,serve,dask,dev]"
	touch $@

demo: install
	$(BIN)/calibrant demo

docs: install
	$(BIN)/python tools/command_reference.py > docs/commands.md
	$(BIN)/python tools/pictures.py docs

# Two workers with one thread each beat one worker with two.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
