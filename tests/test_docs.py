"""The manual's commands and Python examples run, and print what it shows.

Each page runs from top to bottom in a copy of the demo's folder. A `text` block shows lines that
the block before it prints, in order; `...` stands for any text, and a number for any number.
"""

import hashlib
import importlib
import io
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import threading
import tomllib
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import pytest

from calibrant.cli.app import main
from calibrant.datasets import downloads
from calibrant.graphs import read_graphs, training
from calibrant.graphs.methods import COC_PLUS, METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ADDRESS = "http://127.0.0.1:8000"


def blocks(page):
    return re.findall(r"^```(sh|python|text)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def calibrant(*words):
    """Run a command in this process, and return its status and all that it prints."""
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        try:
            main(list(words))
        except SystemExit as stopped:
            return stopped.code or 0, said.getvalue()


def missing_line(shown, printed):
    lines = iter(" ".join(line.split()) for line in printed.splitlines())
    for line in (" ".join(line.split()) for line in shown.splitlines() if line != "..."):
        parts = re.split(r"(\.\.\.|(?<![\w@])\d(?:[\d,.]*\d)?)", line)
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = (".*" if part == "..." else r"\d[\d,.]*" for part in parts[1::2])
        if not any(re.fullmatch("".join(parts), found) for found in lines):
            return line
    return None


class Shell(ExitStack):
    """Runs the manual's lines. A server gets a free port, and lasts until the page ends."""

    address = None

    def run(self, line):
        program, *words = shlex.split(line, comments=True)
        if [program, words[0]] == ["calibrant", "serve"]:
            return self.serve(words)
        if program == "calibrant":
            status, said = calibrant(*words)
            assert status == 0 or (status == 1 and "may exit with 1" in line), f"{line}\n{said}"
            return said
        if program == "curl":
            assert self.address, "no server was started"
            words = [word.replace(ADDRESS, self.address) for word in words]
        return subprocess.run([program, *words], capture_output=True, text=True, check=True).stdout

    def serve(self, words):
        command = [sys.executable, "-m", "calibrant", *words, "--port", "0"]
        server = self.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        self.callback(server.terminate)
        for line in server.stderr:
            if found := re.search(r"http://\S+", line):
                self.address = found[0]
                return line
        raise AssertionError("the server did not start")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's folder, with tiny networks in folders named like the real ones."""
    import transformers as hf

    with chdir(tmp_path_factory.mktemp("manual")):
        status, said = calibrant("demo")
        assert status == 0, said
        folder = Path("calibrant-demo").resolve()
    encoder = folder / "sentence-transformers/all-MiniLM-L6-v2"
    shutil.copytree(ROOT / "tests/store/kept/encoder", encoder)
    hf.set_seed(0)
    sizes = hf.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=1)
    hf.Dinov2Model(sizes).save_pretrained(folder / "facebook/dinov2-small")
    hf.ViTImageProcessor().save_pretrained(folder / "facebook/dinov2-small")
    return folder, said


@pytest.fixture
def mirror(demo, tmp_path, monkeypatch):
    """Serve some of the demo's photos as VRD's."""
    data, served = read_graphs(demo[0] / "photos/graphs.jsonl"), tmp_path / "served"

    def end(graph, at):
        box = graph.boxes[at, [1, 3, 0, 2]].tolist()
        return {"category": int(graph.labels[at]), "bbox": box}

    def annotations(graphs):
        return {
            graph.image: [
                {"subject": end(graph, first), "object": end(graph, second), "predicate": predicate}
                for first, second, predicate in graph.relations.tolist()
            ]
            for graph in graphs
        }

    pictured, others = data.take(range(30)), data.take(range(30, 60))
    documents = {
        "annotations_test": annotations(pictured),
        "annotations_train": annotations(others),
        "objects": data.classes,
        "predicates": data.predicates,
        "image_metadata": {graph.image: {"width": 224, "height": 224} for graph in data},
    }
    for name in ("vrd", "vrd-photos"):
        (served / name).mkdir(parents=True)
    for name, content in documents.items():
        (served / f"vrd/{name}.json").write_text(json.dumps(content))
    for graph in pictured:
        shutil.copy(data.image_path(graph), served / "vrd-photos")

    def checksums(name):
        return {
            p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in served.glob(f"{name}/*")
        }

    monkeypatch.setattr(downloads, "checksums", checksums)
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("CALIBRANT_MIRROR", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield
        server.shutdown()


@pytest.fixture
def short_schedules(monkeypatch):
    monkeypatch.setattr(training, "FEWEST_STEPS", 1)
    for name, value in {"members": 1, "epochs": 2, "detector_epochs": 2, "image_side": 112}.items():
        monkeypatch.setitem(COC_PLUS, name, value)


@pytest.fixture
def in_the_demo(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo[0], tmp_path / "demo"))
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path / "cache"))


@pytest.mark.usefixtures("mirror", "short_schedules", "in_the_demo")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES[1:] if blocks(page) and page.name != "figures.md"],
    ids=lambda page: page.name,
)
def test_a_page_runs_and_prints_what_it_shows(page, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names, printed = {"__name__": "example"}, ""
    with Shell() as shell, mock.patch.dict(METHODS):
        for language, block in blocks(page):
            if language == "sh":
                printed = "\n".join(map(shell.run, block.splitlines()))
            elif language == "python":
                exec(compile(block, str(page), "exec"), names)
            else:
                assert missing_line(block, printed) is None, printed


def test_shown_output_may_differ_only_in_numbers_and_gaps():
    printed = "Read 1,200 rows.\nR@5   0.5%\nSaved it."
    assert missing_line("Read 7 rows.\n...\nR@5 12.25%\nSaved ...", printed) is None
    assert missing_line("Read 7 lines.", printed) and missing_line("R@1 0.5%", printed)
    assert missing_line("Saved it.\nRead 7 rows.", printed) == "Read 7 rows."


def test_the_demo_leaves_reports_models_and_a_queue(demo, cli, monkeypatch):
    folder, said = demo
    monkeypatch.chdir(folder)
    assert "synthetic" in said and said.endswith("--store calibrant-demo/queue.db\n")
    assert {page.name for page in folder.glob("*.html")} == {"documents.html", "scenes.html"}
    metrics = cli("graphs", "evaluate", "scenes.calibrant", "scenes-test.jsonl", "--json").json
    assert metrics["R@100"] > 0.6
    status = cli("review", "status", "queue.db", "--json").json
    assert status["promise"] == "holds" and status["waiting"] > 100


@pytest.mark.usefixtures("short_schedules", "in_the_demo")
def test_the_readme_starts_each_guide_with_a_command_that_runs():
    lines = re.findall(r"\| `(calibrant .*)` \|", PAGES[0].read_text("utf-8"))
    assert len(lines) == 6
    with Shell() as shell:
        for line in lines:
            shell.run(line)


def test_the_readme_has_every_extra_and_the_changelog_this_version():
    text = PAGES[0].read_text("utf-8")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert [name for name in project["optional-dependencies"] if f"`{name}`" not in text] == ["dev"]
    assert f"\n## {project['version']}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_the_command_reference_is_current():
    expected = runpy.run_path(ROOT / "tools/command_reference.py")["reference"]()
    assert (ROOT / "docs/commands.md").read_text("utf-8") == expected, "Run `make docs`."


def test_the_listed_names_can_be_imported():
    lines = re.findall(r"^- (`calibrant.*?): (.*)", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert lines
    for places, names in lines:
        modules = [importlib.import_module(name) for name in re.findall(r"`(.*?)`", places)]
        for name in re.findall(r"`(.*?)`", names):
            assert any(hasattr(module, name) for module in modules), name


def test_links_lead_to_a_file_and_a_heading():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        links = r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)'
        for target, anchor in re.findall(links, page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
                slugs = [
                    re.sub(r"[^\w -]", "", name).lower().replace(" ", "-") for name in headings
                ]
                assert anchor in slugs, f"{page.name} links to {target}#{anchor}"
