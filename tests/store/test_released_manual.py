"""The Python examples of the first release's manual run unchanged. Never edit `kept/manual`."""

import re
from pathlib import Path
from unittest import mock

import pytest

from calibrant.graphs.methods import METHODS

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(Path(__file__).with_name("kept").glob("manual/*.txt"))


def todays_examples():
    pages = (page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    return ["\n".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)) for page in pages]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_a_released_example_runs(path, tmp_path, monkeypatch):
    code = path.read_text("utf-8")
    if any(page.startswith(code) for page in todays_examples()):
        pytest.skip("today's manual has the same code, which test_docs.py runs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path / "cache"))
    with mock.patch.dict(METHODS):
        exec(compile(code, str(path), "exec"), {"__name__": "example"})
