"""Every array and field of the kept models is damaged in turn, and each file must be refused."""

import json
import re
import zipfile
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from calibrant import load
from calibrant.errors import ModelFileError
from calibrant.labels import read_dataset, train
from calibrant.store import archive, digest, registry
from calibrant.store.building import declaration_of

TESTS = Path(__file__).parents[1]
MODELS = sorted(path for path in TESTS.glob("**/kept/*.calibrant") if "plug-in" not in path.name)

# Where a cut or a large number is as sound as the original. Only the digest of format 2 tells.
FREE_LENGTH = [
    "*.training_keys_",
    "*.images",
    "set-network.members",
    "remainder.size_counts",
    "*.schema.counts",
]
FREE_LENGTH += ["known-rows.*", "training-rows.steps"]
COUNTS = ["*.label_counts_", "set-counts.counts", "*.predicate_counts", "*-adjustment.counts"]
COUNTS += ["row-sketches.lengths"]
DIGESTS = ["*.images"]


class Parts:
    """A model file, taken apart."""

    def __init__(self, path):
        with zipfile.ZipFile(path) as file:
            self.members = {name: file.read(name) for name in file.namelist()}
        self.manifest = json.loads(self.members["manifest.json"])
        self.arrays = safetensors.numpy.load(self.members["arrays.safetensors"])

    def write(self, path, arrays=(), texts=()):
        changed = {
            "manifest.json": json.dumps(self.manifest),
            "arrays.safetensors": safetensors.numpy.save(self.arrays | dict(arrays)),
        }
        with zipfile.ZipFile(path, "w") as file:
            for name, content in (self.members | changed | dict(texts)).items():
                file.writestr(name, content)
        return path


def entries(entry, place=""):
    """Yield each entry of a manifest, and its place, such as `cbm.gate_/part-softmax.biases`."""
    yield place, entry
    match entry:
        case {"object": [name, state]}:
            yield from entries(state, f"{place.rpartition('/')[2]}/{name}")
        case {"dict": items}:
            for key, item in items.items():
                yield from entries(item, f"{place}.{key}")
        case {"sparse": parts}:
            for name, part in zip(("data", "indices", "indptr"), parts[:3], strict=True):
                yield f"{place}.{name}", part
        case {"tuple": items} | [*items]:
            for item in items:
                yield from entries(item, place)


def edits_of(array, place, random):
    def with_row(value):
        changed = array.copy()
        changed[random.integers(len(array)) if array.ndim else ()] = value
        return changed

    def among(patterns):
        return any(fnmatch(place, f"*/{pattern}") for pattern in patterns)

    yield "reshaped", array.ravel() if array.ndim > 1 else array[None]
    yield "retyped", array.astype(np.int16 if array.dtype.kind == "f" else np.float32)
    for axis in range(array.ndim):
        if axis or not among(FREE_LENGTH):
            yield f"cut on axis {axis}", np.ascontiguousarray(np.delete(array, -1, axis))
    if array.dtype.kind == "f":
        yield "NaN", with_row(np.nan)
    elif array.dtype in (np.int32, np.int64) and not among(DIGESTS):
        yield "negative", with_row(-(1 << 30))
        if not among(COUNTS):
            yield "too large", with_row(1 << 30)


def damaged_files(model, seen, out):
    parts, random = Parts(model), np.random.default_rng(0)
    for place, entry in entries(parts.manifest["model"]):
        match entry:
            case {"array": name} if parts.arrays[name].size and place not in seen:
                seen.add(place)
                edits = list(edits_of(parts.arrays[name], place, random))
                if "graph-predictor.weights" in place:  # They are many, and all checked alike.
                    edits = [edits[random.integers(len(edits))]]
                for how, array in edits:
                    yield f"{place}: {how}", parts.write(out, {name: array})
            case {"object": [name, {"dict": state}]}:
                for field in [field for field in state if (name, field) not in seen]:
                    seen.add((name, field))
                    state["renamed"] = state.pop(field)
                    parts.write(out)
                    state[field] = state.pop("renamed")
                    yield f"{name}.{field}: renamed", out


def unrefused(models, folder):
    seen, passed, count = set(), [], 0
    for model in models:
        sound = digest(archive.read_tree(model))
        for damage, path in damaged_files(model, seen, folder / "damaged"):
            count += 1
            try:
                load(path)
            except ModelFileError:
                continue
            if digest(archive.read_tree(path)) != sound:  # Or else a migration drops that field.
                passed.append(f"{model.stem} {damage}")
    assert count > 100
    return "\n".join(passed)


def test_damaged_files_of_format_1_are_refused(tmp_path):
    assert unrefused(MODELS, tmp_path) == ""


def test_the_fields_of_a_new_model_are_checked_even_if_its_digest_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "digest", lambda tree: "")
    train(read_dataset(TESTS / "labels/kept/mixed.csv", blank="none"), accuracy=0.3, n_jobs=1).save(
        tmp_path / "new"
    )
    assert unrefused([tmp_path / "new"], tmp_path) == ""


def test_any_change_to_the_values_of_format_2_is_noticed(tmp_path):
    load(TESTS / "store/kept/labels-certified.calibrant").save(tmp_path / "new")
    parts = Parts(tmp_path / "new")
    for name, array in parts.arrays.items():
        if not np.array_equal(array, turned := np.flip(array).copy()):
            with pytest.raises(ModelFileError, match="damaged"):
                load(parts.write(tmp_path / "damaged", {name: turned}))


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"split_feature=\d", "split_feature=9"),
        (r"left_child=\d", "left_child=0"),
        (r"right_child=\d", "right_child=9"),
        (r"num_leaves=10", "num_leaves=11"),
        (r"max_feature_idx=2", "max_feature_idx=1"),
        (r"Tree=3[^$]*", ""),
        (r"threshold=", "threshold=1 "),
    ],
)
def test_damaged_trees_never_reach_lightgbm(pattern, replacement, tmp_path):
    parts = Parts(TESTS / "store/kept/boosted.calibrant")
    dump = re.sub(pattern, replacement, parts.members["texts/0.txt"].decode(), count=1)
    with pytest.raises(ModelFileError, match="tree"):
        load(parts.write(tmp_path / "damaged", texts={"texts/0.txt": dump}))


@pytest.mark.parametrize(
    ("kind", "name", "data"),
    [("labels", "labels-certified", "notes.csv"), ("graphs", "graphs-certified", "scenes.jsonl")],
)
def test_the_commands_exit_2(kind, name, data, cli, tmp_path):
    kept, out = TESTS / "store/kept", tmp_path / "out.jsonl"
    damaged = damaged_files(kept / f"{name}.calibrant", set(), tmp_path / "damaged")
    for damage, path in islice(damaged, 0, 100, 11):
        run = cli(kind, "predict", path, kept / data, "--out", out)
        assert (run.status, str(path) in run.err, out.exists()) == (2, True, False), damage


def test_every_type_of_ours_is_declared_and_found_by_its_name():
    source = Path(registry.__file__).parents[1]
    found = {
        name: ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        for path in source.rglob("*.py")
        for name in re.findall(r'^@storable\("(.+)"\)', path.read_text("utf-8"), re.M)
    }
    listed = registry.TYPES_BY_MODULE.items()
    assert found == {name: module for module, names in listed for name in names}
    assert [name for name in found if declaration_of(registry.class_named(name)) is None] == []
