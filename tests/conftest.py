import json
import os
import runpy
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from calibrant.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALIBRANT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Once it is named, a missing file fails its test."""
    if "CALIBRANT_DATA" not in os.environ:
        pytest.skip("CALIBRANT_DATA is not set")
    return Path(os.environ["CALIBRANT_DATA"])


@pytest.fixture(scope="session")
def reference_tool(real_data):
    """The independent reader and simulator with which the standard evaluator's figures came."""
    if not (script := real_data.parent / "tools/simulate_predictions.py").exists():
        pytest.skip("the data came without its reference script")
    return runpy.run_path(script)


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run `calibrant` with the given arguments, in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Run(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def follow(cli):
    """See a command refused with `hint`, and succeed once its words `old` are made `new`."""

    def follow(command, hint, old, new):
        before = set(Path().iterdir())
        run = cli(*command.split())
        assert (run.status, hint in run.err) == (2, True), run.err
        assert set(Path().iterdir()) == before
        run = cli(*(command.replace(old, new) if old else f"{command} {new}").split())
        assert run.status == 0, run.err
        return run

    return follow
