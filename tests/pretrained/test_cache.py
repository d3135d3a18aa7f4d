import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from calibrant.pretrained.backbone import find_backbone
from calibrant.pretrained.batching import run_on_photos
from calibrant.pretrained.cache import Cache

MAP_BYTES = 4096
JOB = """
import sys
from pathlib import Path
from calibrant.pretrained.backbone import find_backbone
from calibrant.pretrained.batching import run_on_photos

maps = run_on_photos(find_backbone("pixels", 56), list(map(Path, sys.argv[1:])), str)
print(sum(float(maps[row].sum()) for row in range(len(maps))), flush=True)
input()
"""


@pytest.fixture
def photos(tmp_path):
    paths = [tmp_path / f"{shade}.png" for shade in range(30)]
    for shade, path in enumerate(paths):
        Image.new("L", (8, 8), shade).save(path)
    return paths


def run(photos):
    return run_on_photos(find_backbone("pixels", 56), photos, str)


def limit_to(monkeypatch, maps):
    monkeypatch.setenv("CALIBRANT_CACHE_GB", str(maps * MAP_BYTES / 1e9))


def test_the_least_recently_used_go_first(photos, monkeypatch):
    limit_to(monkeypatch, 10)
    files = run(photos[:10]).files
    for age, file in enumerate(files):
        os.utime(file, (age, age))
    run(photos[:2])
    run(photos[10:13])
    assert [row for row, file in enumerate(files) if file.exists()] == [0, 1, 6, 7, 8, 9]


def test_a_running_job_keeps_all_that_it_needs(photos, monkeypatch):
    limit_to(monkeypatch, 5)
    part = run(photos[:20]).take([3, 4])
    later = run(photos[20:])
    assert all(file.exists() for file in [*part.files, *later.files])
    del part, later
    Image.new("L", (8, 8), 200).save(photos[0])
    run(photos[:1])
    assert Cache().usage()[0].entries <= 5


def test_processes_share_the_cache_and_a_killed_one_holds_nothing(photos, monkeypatch, cli):
    limit_to(monkeypatch, 5)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", JOB, *photos[:20]], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", JOB, *photos[10:]], **pipes) as second,
    ):
        assert [float(job.stdout.readline()) for job in (first, second)] == [20 * 16, 20 * 16]
        first.kill()
        first.wait()
        assert "running jobs need" in cli("cache", "clear").err
        assert cli("cache", "show", "--json").json["size"] == 20 * MAP_BYTES
        second.communicate(b"\n")
    cli("cache", "clear")
    assert cli("cache", "show", "--json").json["networks"] == []


def test_clearing_touches_only_entries(photos, cache_folder, cli):
    assert cli("cache", "clear").status == 0
    entry = run(photos[:3]).files[0]
    own = [cache_folder / "features-mine/ab" / entry.name, entry.with_name("mine.npy")]
    for file in own:
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, [1])
    assert cli("cache", "show").out.split()[-6:-3] == ["pixels", "features", "3"]
    cli("cache", "clear")
    assert set(cache_folder.rglob("*.npy")) == set(own)


def test_a_bad_limit_is_named(monkeypatch, cli):
    monkeypatch.setenv("CALIBRANT_CACHE_GB", "lots")
    assert "CALIBRANT_CACHE_GB is 'lots'" in cli("cache", "show").err
