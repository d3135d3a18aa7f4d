import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from calibrant.errors import ModelFileError
from calibrant.store import digest, fields, read_model, storable, write_model
from calibrant.store.archive import write_tree
from calibrant.store.migrations.steps import Steps
from calibrant.store.tree import Node, flatten


@storable("test-part")
@dataclass
class Part:
    chosen: np.ndarray
    starts: np.ndarray

    stored = fields.declare(
        chosen=fields.indices("entries", into="labels"),
        starts=fields.offsets("groups", into="entries"),
    )


class Named:
    stored = fields.declare(names=fields.list_of(str, "labels"), note=fields.optional(str | None))


@storable("test-whole")
class Whole(Named):
    stored = fields.declare(
        part=fields.nested(Part, "labels", groups="rows") | None,
        weights=fields.array("float32", "2 * labels + rows"),
        sets=fields.csr("int8", "rows", "labels"),
        mode=fields.one_of("a", "b"),
        rate=float,
    )

    def check_stored(self, sizes):
        fields.require(len(set(self.names)) == sizes["labels"], "its names repeat")


@storable("test-heir")
class Heir(Whole):
    pass


def whole(**changes):
    sound = Node(
        "test-whole",
        names=["x", "y", "z"],
        part=part(),
        weights=np.zeros(8, np.float32),
        sets=sparse.csr_array(np.eye(2, 3, dtype=np.int8)),
        mode="a",
        rate=1,
    )
    return Node(sound.type, sound | changes)


def part(chosen=(0, 2, 1), starts=(0, 1, 3)):
    return Node("test-part", chosen=np.array(chosen), starts=np.array(starts))


def reread(tree, folder):
    write_tree(folder / "m", "labels", tree)
    return read_model(folder / "m")


def test_what_fits_its_declaration_loads(tmp_path):
    assert reread(whole(), tmp_path).part.chosen.tolist() == [0, 2, 1]
    assert reread(whole(part=None, note="n"), tmp_path).note == "n"


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"names": ["x", "y", 3]}, "names.2 should be str, not 3"),
        ({"names": ["x", "y", "y"]}, "test-whole: its names repeat"),
        ({"weights": np.zeros(7, np.float32)}, r"is 7, not 2 \* labels \+ rows = 8"),
        ({"weights": np.zeros((8, 1), np.float32)}, "has 2 axes, not 1"),
        ({"weights": np.zeros(8)}, "should be an array of float32, not an array of float64"),
        ({"weights": np.array([0, np.nan] * 4, np.float32)}, "holds nan"),
        ({"weights": np.array([0, np.inf] * 4, np.float32)}, "holds inf"),
        ({"part": part(chosen=(0, 3, 1))}, "index 3, which is out of range"),
        ({"part": part(chosen=(0, -1, 1))}, "holds -1"),
        ({"part": part(starts=(0, 4, 3))}, "out of order"),
        ({"part": part(starts=(0, 1, 2))}, "end of test-part.starts is 2"),
        ({"part": part(starts=(0, 3))}, "is 8, not 2"),
        ({"part": "part"}, "should be Part or None"),
        ({"sets": sparse.csr_array(np.eye(2, 4, dtype=np.int8))}, "not labels = 3"),
        ({"mode": "c"}, "should be 'a' or 'b'"),
        ({"rate": float("nan")}, "should be a finite number"),
        ({"extra": part()}, "unknown field 'extra'"),
    ],
)
def test_what_does_not_is_refused(changes, complaint, tmp_path):
    with pytest.raises(ModelFileError, match=complaint):
        reread(whole(**changes), tmp_path)


def test_a_model_that_would_not_load_is_not_saved(tmp_path):
    model = reread(whole(), tmp_path)
    del model.rate
    with pytest.raises(ModelFileError, match=r"not saved.*lacks 'rate'"):
        write_model(tmp_path / "m", "labels", model)
    assert read_model(tmp_path / "m").rate == 1


def test_a_users_class_needs_no_declaration(tmp_path):
    assert vars(reread(Node("test-heir", own=1), tmp_path)) == {"own": 1}


def test_a_digest_survives_saving_and_notices_each_change(tmp_path):
    unsorted = sparse.csr_array(([1.0, 2.0], [1, 0], [0, 2]))
    things = [np.array(["a"]), np.int8(1), np.arange(6).reshape(2, 3).T, unsorted, np.array(2.0)]
    things += [np.zeros((0, 2)), np.arange(6)[::2], {"k": (None, float("inf"))}]
    things.append(reread(whole(), tmp_path))
    write_model(tmp_path / "m", "labels", things)
    assert digest(*things) == digest(*read_model(tmp_path / "m")) == digest(*flatten(things))
    assert digest(unsorted) == digest(sparse.csc_matrix(unsorted.toarray()))
    zeros = np.zeros(4, np.int32)
    others = [zeros, zeros + 1, zeros.reshape(2, 2), zeros.view(np.float32), [0] * 4, "0", 0, None]
    assert len({digest(other) for other in others}) == len(others)


def test_the_recipe_of_digests_stays_as_files_hold_it():
    assert digest(whole()) == "03d06885a1912037c1f438158c714b72"


def test_steps_reach_nodes_by_type_or_by_fields():
    steps, nodes = Steps(), [Node("a", x=1), Node("b", x=1, y=2), Node("c")]
    steps.of("a")(lambda node: node.update(renamed=node.pop("x")))
    steps.having("x", "y")(lambda node: node.update(added=3))
    for node in nodes:
        for step in steps:
            step(node)
    assert nodes == [{"renamed": 1}, {"x": 1, "y": 2, "added": 3}, {}]


def test_loading_imports_only_what_the_file_holds():
    code = (
        "import sys, calibrant; calibrant.load('tests/labels/kept/br.calibrant');"
        "print([m for m in sys.modules if m in ('torch', 'calibrant.graphs')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
