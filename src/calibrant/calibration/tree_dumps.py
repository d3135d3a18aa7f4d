"""Check LightGBM's text form of a model, which it trusts: a wrong index would crash the process."""

import math

from calibrant.store.fields import require

_PER_SPLIT = ("split_feature", "threshold", "decision_type", "left_child", "right_child")


def checked_width(dump: str) -> int:
    """Return the number of features that a sound dump takes."""
    body, ended, _ = dump.partition("end of trees")
    head, *trees = body.split("Tree=")
    header = _entries(head)
    width = int(header["max_feature_idx"]) + 1
    lengths = [str(len("Tree=") + len(tree)) for tree in trees]
    require(ended and header["tree_sizes"].split() == lengths, "its trees are cut or changed")
    require(len(header["feature_names"].split()) == width, "its trees' features are miscounted")
    for tree in trees:
        _check_tree(_entries(tree), width)
    return width


def _check_tree(tree: dict[str, str], width: int) -> None:
    leaves, values = int(tree["num_leaves"]), tree["leaf_value"].split()
    require(
        len(values) == leaves
        and all(math.isfinite(float(value)) for value in values)
        and all(len(tree[key].split()) == leaves - 1 for key in _PER_SPLIT),
        "a tree has the wrong number of splits or values",
    )
    splits = zip(*(tree[key].split() for key in _PER_SPLIT), strict=True)
    for node, (feature, _, _, *children) in enumerate(splits):
        # Leaves have negative numbers. A split comes after its parent, so there is no loop.
        sound = all(-leaves <= at < 0 or node < at < leaves - 1 for at in map(int, children))
        require(sound and 0 <= int(feature) < width, "a tree holds an index that is out of range")


def _entries(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
