import re
import shlex
from pathlib import Path

import calibrant


def test_the_demo_runs_both_jobs_and_the_guide_goes_on_from_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = cli("demo", "--out", ".")
    assert run.status == 0 and "synthetic" in run.out
    assert {page.name for page in tmp_path.glob("*.html")} == {"documents.html", "scenes.html"}
    assert calibrant.load("documents.calibrant").certificate_.certified
    assert (
        cli("graphs", "evaluate", "scenes.calibrant", "scenes-test.jsonl", "--json").json["R@100"]
        > 0.6
    )
    assert run.out.endswith("calibrant serve documents.calibrant --store queue.db\n")
    status = cli("review", "status", "queue.db", "--json").json
    assert status["promise"] == "holds" and status["waiting"] > 100

    guide = (Path(__file__).parents[2] / "docs" / "labels.md").read_text("utf-8")
    commands = re.findall(r"^calibrant (.*documents-.*)", guide, re.M)
    assert [cli(*shlex.split(command)).status for command in commands] == [0] * 5
