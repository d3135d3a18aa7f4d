import json
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

import calibrant
from calibrant.calibration import IsotonicCalibrator
from calibrant.errors import ModelFileError
from calibrant.store import archive, read_model, storable, write_model
from calibrant.store.tree import Node


@storable("test-box")
@dataclass
class Box:
    content: object


def rewrite(path, **changes):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members["manifest.json"] = json.dumps(json.loads(members["manifest.json"]) | changes)
    with zipfile.ZipFile(path, "w") as new:
        for name, content in members.items():
            new.writestr(name, content)


def test_plain_data_comes_back_whole(tmp_path):
    plain = {"array": [1, 2.5, None, True], "pair": ("é", float("inf")), "long": "x\r\n" * 2000}
    fortran = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    write_model(tmp_path / "m", "labels", [Box(plain), fortran, sparse.csc_array(fortran)])
    box, dense, rows = read_model(tmp_path / "m")
    assert box == Box(plain)
    assert dense.tolist() == rows.toarray().tolist() == [[0, 1, 2], [3, 4, 5]]


def test_code_cannot_be_stored_or_named(tmp_path):
    with pytest.raises(ModelFileError, match="plain data"):
        write_model(tmp_path / "m", "labels", Box(print))
    assert not list(tmp_path.iterdir())
    write_model(tmp_path / "m", "labels", 1)
    archive.write_tree(tmp_path / "m", "labels", Node("pathlib.Path"))
    with pytest.raises(ModelFileError, match=r"'pathlib.Path'.*newer Calibrant or from a plug-in"):
        calibrant.load(tmp_path / "m")


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    path = tmp_path / "m"
    write_model(path, "labels", Box(np.arange(40)))
    whole = path.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 0xFF]) + whole[i + 1 :] for i in range(len(whole))]
    for content in [*flipped, *(whole[:i] for i in range(0, len(whole), 37))]:
        path.write_bytes(content)
        try:
            assert read_model(path).content.tolist() == list(range(40))
        except ModelFileError as error:
            assert str(path) in str(error)


def test_newer_formats_other_kinds_and_huge_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "m"
    write_model(path, "graphs", np.zeros(100))
    with pytest.raises(ModelFileError, match="a graphs model, but a labels model is needed"):
        calibrant.load(path, kind="labels")
    rewrite(path, format=archive.FORMAT_VERSION + 1)
    with pytest.raises(ModelFileError, match="Upgrade"):
        calibrant.load(path)
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 500)
    with pytest.raises(ModelFileError, match="unpacks to over"):
        calibrant.load(path)


def test_an_attribute_that_a_user_added_is_kept(tmp_path):
    calibrator = IsotonicCalibrator().fit([0, 1], [0, 1])
    calibrator.trained_on = {"month": "May"}
    calibrator.save(tmp_path / "model")
    assert calibrant.load(tmp_path / "model").trained_on == {"month": "May"}
