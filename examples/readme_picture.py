"""Make docs/picture.png from generated data: python examples/readme_picture.py docs/picture.png"""

import sys
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure
from PIL import Image

from calibrant import labels
from calibrant.calibration.plots import plot_reliabilities
from calibrant.datasets import make_documents, render_scenes
from calibrant.graphs.drawing import draw_graph
from calibrant.graphs.short_lists import short_list
from calibrant.graphs.training import train


def label_set_confidences():
    training, test = make_documents(6000, seed=0), make_documents(6000, seed=1)
    curves = {}
    for method, name in {"br": "Label by label", "rerank": "Calibrant"}.items():
        result = labels.evaluate(labels.train(training, method), test)
        curves[f"{name}: {result.correct.mean():.0%} right"] = result.confidence, result.correct
    return curves


def drawn_scene(folder):
    training, test = render_scenes(folder, 200, seed=0), render_scenes(folder, 20, seed=1)
    model = train(training, features=folder, backbone="pixels", members=1, batch_size=8, epochs=16)
    scene = test.take([max(range(len(test)), key=lambda at: len(set(test[at].relations[:, 2])))])
    (prediction,) = model.predict(scene, features=folder)
    with Image.open(scene.image_path(scene[0])) as photo:
        return draw_graph(short_list(prediction), model.classes, model.predicates, photo)


figure = Figure((11, 4.4), dpi=130, layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=(2, 3))
plot_reliabilities(left, label_set_confidences(), rows_per_dot=400)
left.set_title("Label sets for synthetic documents")
with TemporaryDirectory() as folder:
    right.imshow(drawn_scene(folder))
right.set_title("Triplets for a synthetic scene")
right.set_axis_off()
figure.savefig(sys.argv[1])
Image.open(sys.argv[1]).convert("RGB").quantize(256).save(sys.argv[1], optimize=True)
