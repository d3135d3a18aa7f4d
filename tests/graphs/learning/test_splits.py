from dataclasses import replace

import pytest

from calibrant.datasets import make_scenes
from calibrant.errors import CalibrantWarning
from calibrant.graphs.learning.splits import hold_out
from calibrant.graphs.settings import Settings


def copies(data, times):
    """Each image at several sizes and under several names, as augmented exports have it."""
    graphs = [
        replace(g, boxes=g.boxes * k, size=(g.size[0] * k, g.size[1] * k), image=f"{n}-{k}.jpg")
        for k in range(1, times + 1)
        for n, g in enumerate(data)
    ]
    return replace(data, graphs=graphs)


def test_an_image_and_its_copies_stay_on_one_side():
    training, held = hold_out(copies(make_scenes(50), 3), None, Settings())
    assert len(held.rows) == 15
    assert not set(training.rows % 50) & set(held.rows % 50)


def test_an_image_that_is_most_of_the_data_is_trained_on():
    data = make_scenes(3)
    data.graphs += copies(data.take([0]), 30).graphs
    assert hold_out(data, None, Settings())[1].rows.tolist() == [1, 2]


def test_training_images_are_not_validated_on():
    data = make_scenes(30)
    with pytest.warns(CalibrantWarning, match="5 images are left out"):
        _, held = hold_out(data.take(range(20)), data.take(range(15, 30)), Settings())
    assert held.rows.tolist() == list(range(5, 15))
    with pytest.warns(CalibrantWarning, match="only training images"):
        training, held = hold_out(data, data, Settings())
    assert (len(training.rows), len(held.rows)) == (27, 3)
