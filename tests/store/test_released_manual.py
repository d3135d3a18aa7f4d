"""The Python examples of the first release's manual run unchanged. Never edit `kept/manual`."""

from pathlib import Path
from unittest import mock

import pytest

from calibrant.graphs.methods import METHODS

EXAMPLES = sorted(Path(__file__).with_name("kept").glob("manual/*.txt"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_a_released_example_runs(path, tmp_path, monkeypatch):
    code = path.read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path / "cache"))
    with mock.patch.dict(METHODS):
        exec(compile(code, str(path), "exec"), {"__name__": "example"})
