"""One small scene, written by hand in each format.

A man at (10, 20, 50, 90) rides a horse at (30, 40, 120, 100), in a photo of 512 by 256.
"""

import json
import sys
import types

import h5py
import numpy as np
import pytest

MAN, HORSE = [10, 20, 50, 90], [30, 40, 120, 100]
SIZE = {"width": 512, "height": 256}
RAW_MAN = {"object_id": 5, "x": 10, "y": 20, "w": 40, "h": 70}
RAW_HORSE = {"object_id": 9, "x": 30, "y": 40, "w": 90, "h": 60}
NAMES = {"ind_to_classes": ["__background__", "horse", "man"]}
NAMES["ind_to_predicates"] = ["__background__", "on", "riding"]
DICTS = {"idx_to_label": {"1": "horse", "2": "man"}, "idx_to_predicate": {"1": "on", "2": "riding"}}
IMAGE_DATA = [{"image_id": 7} | SIZE]

# The first file of each is the one to open.
DOCUMENTS = {
    "jsonl": {
        "a.jsonl": SIZE
        | {
            "image": "7.jpg",
            "objects": [{"label": "man", "box": MAN}, {"label": "horse", "box": HORSE}],
            "relations": [{"subject": 0, "predicate": "riding", "object": 1}],
        }
    },
    "vrd": {
        "annotations_train.json": {
            "7.jpg": [
                {
                    "predicate": 1,
                    "subject": {"category": 1, "bbox": [20, 90, 10, 50]},
                    "object": {"category": 0, "bbox": [40, 100, 30, 120]},
                }
            ]
        },
        "objects.json": ["horse", "man"],
        "predicates.json": ["on", "riding"],
        "train_image_metadata.json": {"7.gif": SIZE},
    },
    "gqa200": {
        "GQA_200_Train.json": {
            "filenames_all": ["7.jpg"],
            "img_info_all": [SIZE],
            "gt_boxes_all": [[MAN, HORSE]],
            "gt_classes_all": [[2, 1]],
            "relationships_all": [[[0, 1, 2]]],
        },
        "GQA_200_ID_Info.json": NAMES,
    },
    "gqa": {
        "val_sceneGraphs.json": {
            "7": SIZE
            | {
                "objects": {
                    "5": RAW_MAN
                    | {"name": "man", "relations": [{"name": "riding", "object": "9"}]},
                    "9": RAW_HORSE | {"name": "horse", "relations": []},
                }
            }
        }
    },
    "vg_graphs": {
        "scene_graphs.json": [
            {
                "image_id": 7,
                "objects": [RAW_MAN | {"names": ["man"]}, RAW_HORSE | {"names": ["Horse"]}],
                "relationships": [{"predicate": "RIDING ", "subject_id": 5, "object_id": 9}],
            }
        ],
        "image_data.json": IMAGE_DATA,
    },
    "vg_relationships": {
        "relationships.json": [
            {
                "image_id": 7,
                "relationships": [
                    {
                        "predicate": "riding",
                        "subject": RAW_MAN | {"name": "man"},
                        "object": RAW_HORSE | {"names": ["horse"]},
                    }
                ],
            }
        ],
        "image_data.json": IMAGE_DATA,
    },
    "psg": {
        "psg.json": {
            "thing_classes": ["man"],
            "stuff_classes": ["horse"],
            "predicate_classes": ["on", "riding"],
            "test_image_ids": ["107"],
            "data": [
                SIZE
                | {
                    "image_id": "107",
                    "file_name": "7.jpg",
                    "annotations": [
                        {"bbox": MAN, "category_id": 0},
                        {"bbox": HORSE, "category_id": 1},
                    ],
                    "relations": [[0, 1, 1]],
                }
            ],
        }
    },
    "coco": {
        "_annotations.coco.json": {
            "images": [{"id": 0, "file_name": "7.jpg"} | SIZE],
            "categories": [{"id": 0, "name": "man"}, {"id": 4, "name": "horse"}],
            "annotations": [
                {"id": 8, "image_id": 0, "category_id": 0, "bbox": [10, 20, 40, 70]},
                {"id": 3, "image_id": 0, "category_id": 4, "bbox": [30, 40, 90, 60]},
            ],
            "rel_categories": [{"id": 0, "name": "riding"}],
            "rel_annotations": [
                {"image_id": 0, "subject_id": 8, "object_id": 3, "predicate_id": 0}
            ],
        }
    },
    "custom": {
        "custom_prediction.json": {
            "0": {
                "bbox": (np.array([MAN, HORSE]) * 1000 / 512).tolist(),
                "bbox_labels": [2, 1],
                "bbox_scores": [0.9, 0.8],
                "rel_pairs": [[0, 1]],
                "rel_all_scores": [[0.2, 0.2, 0.6]],
            }
        },
        "custom_data_info.json": NAMES | {"idx_to_files": ["/their/folder/7.jpg"]},
    },
    "vg150": {"VG-SGG.h5": None, "VG-SGG-dicts.json": DICTS, "image_data.json": IMAGE_DATA},
    "dump": {
        "eval_results.pytorch": None,
        "VG-SGG-dicts.json": DICTS,
        "visual_info.json": [{"img_file": "/their/folder/7.jpg"}],
    },
}
DOCUMENTS["legacy_dump"] = DOCUMENTS["dump"]
DOCUMENTS["dictionaries"] = {"predictions.pth": None, "VG-SGG-dicts.json": DICTS}
DOCUMENTS["vg150_floats"] = DOCUMENTS["vg150"]


def renamed(name, old, new):
    return json.loads(json.dumps(DOCUMENTS[name]).replace(f'"{old}"', f'"{new}"'))


DOCUMENTS["jsonl_relationships"] = renamed("jsonl", "relations", "relationships")
DOCUMENTS["list_relationships"] = {"a.json": [DOCUMENTS["jsonl_relationships"]["a.jsonl"]]}
DOCUMENTS["coco_relations"] = renamed("coco", "rel_annotations", "relations")
DOCUMENTS["gqa_relationships"] = renamed("gqa", "relations", "relationships")


def write_vg150(path, split=(0,)):
    rows = np.arange(len(split))
    with h5py.File(path, "w") as file:
        file["split"] = split
        file["img_to_first_box"], file["img_to_last_box"] = 2 * rows, 2 * rows + 1
        file["img_to_first_rel"], file["img_to_last_rel"] = rows, rows
        file["boxes_1024"] = [[60, 110, 80, 140], [150, 140, 180, 120]] * len(rows)
        file["labels"] = [[2], [1]] * len(rows)
        file["relationships"], file["predicates"] = np.c_[2 * rows, 2 * rows + 1], [[2]] * len(rows)


def write_dump(path, zipped, monkeypatch):
    """Let torch itself write what the toolkit would."""
    import torch

    box_list = type("BoxList", (), {"__module__": "bounding_box"})
    monkeypatch.setitem(sys.modules, "bounding_box", types.SimpleNamespace(BoxList=box_list))

    def boxes(**fields):
        result = box_list()
        result.bbox = torch.tensor([MAN, HORSE]).float().T.contiguous().T
        result.size, result.mode = (512, 256), "xyxy"
        result.extra_fields = {name: torch.tensor(value) for name, value in fields.items()}
        return result

    truth = boxes(labels=[2, 1], relation_tuple=[[0, 1, 2]])
    scores = {"pred_scores": [0.9, 0.8], "pred_rel_scores": [[0.2, 0.2, 0.6]]}
    guess = boxes(pred_labels=[2, 1], rel_pair_idxs=[[0, 1]], **scores)
    content = {"groundtruths": [truth], "predictions": [guess]}
    torch.save(content, path, _use_new_zipfile_serialization=zipped)


def write_dictionaries(path):
    """As SGG-Benchmark does, with a second image in which nothing was detected."""
    import torch

    fields = {"boxes": [MAN, HORSE], "pred_labels": [2, 1], "pred_scores": [0.9, 0.8]}
    fields |= {"rel_pair_idxs": [[0, 1]], "pred_rel_scores": [[0.2, 0.2, 0.6]]}
    frame = {"image_size": (512, 256), "mode": "xyxy"}
    found = {name: torch.tensor(value) for name, value in fields.items()}
    empty = {name: torch.tensor([]) for name in fields}
    torch.save([found | frame | {"image_path": "/their/folder/7.jpg"}, empty | frame], path)


@pytest.fixture
def sample(tmp_path, monkeypatch):
    """Write the scene in a format, and return the file to open."""

    def write(name, **options):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        for file, document in DOCUMENTS[name].items():
            (folder / file).write_text(json.dumps(document))
        path = folder / next(iter(DOCUMENTS[name]))
        if name == "vg150":
            write_vg150(path, **options)
        elif name == "vg150_floats":
            write_vg150(path)
            with h5py.File(path, "r+") as file:
                file["boxes_512"] = file.pop("boxes_1024")[:] / 2
                file["labels"] = file.pop("labels")[:].astype(float)
        elif name == "dictionaries":
            write_dictionaries(path)
        elif name.endswith("dump"):
            write_dump(path, name == "dump", monkeypatch)
        return path

    return write
