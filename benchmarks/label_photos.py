"""Tags for photos: accuracy, time and memory of the default model on coco_tags.

CALIBRANT_DATA=... python benchmarks/label_photos.py

Name an empty folder in CALIBRANT_CACHE to include the backbone's time.
"""

import resource
import time

from label_data import load, print_header, print_row
from PIL import Image, ImageFilter, ImageOps

from calibrant.labels import train
from calibrant.labels.features import as_columns
from calibrant.labels.features.photos import PhotoBackbone
from calibrant.pretrained.photos import load_photo

KEYS = ("set_accuracy", "coverage@80", "ece", "instance_f1")
CHANGES = {
    "half the size": lambda photo: photo.reduce(2),
    "mirrored": ImageOps.mirror,
    "15% cut from two sides": lambda photo: photo.crop(
        (*(round(0.15 * n) for n in photo.size), *photo.size)
    ),
    "blurred": lambda photo: photo.filter(ImageFilter.GaussianBlur(8)),
    "noise": lambda photo: Image.effect_noise(photo.size, 60),
}
CHANGED_PHOTOS = 20


def print_guards(title, model, X):
    seen = model.training_rows_.overlap(X, model.preparer_, None).seen
    print_row(title, f"{100 * seen.mean():.1f}", f"{100 * (model.reasons(X) != '').mean():.1f}")


if __name__ == "__main__":
    (known, unseen), seconds = load("coco_tags"), [time.process_time()]
    for data in (known, unseen):
        PhotoBackbone.named(None).look_at(data.X.values["image"])
    seconds.append(time.process_time())
    model = train(known, n_jobs=1)
    metrics = model.evaluate(unseen).metrics
    seconds.append(time.process_time())
    print_header(*KEYS, "backbone, CPU s", "the rest, CPU s", "peak GB")
    print_row(
        *(f"{100 * metrics[key]:.1f}" for key in KEYS),
        f"{seconds[1] - seconds[0]:.0f}",
        f"{seconds[2] - seconds[1]:.0f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f}",
    )
    print_header("Photos", "Taken for a training photo, %", "Sent to review, %")
    print_guards("the test file", model, unseen.X)
    originals = [load_photo(photo.source) for photo in known.X.values["image"][:CHANGED_PHOTOS]]
    for title, change in CHANGES.items():
        print_guards(title, model, as_columns(list(map(change, originals))))
