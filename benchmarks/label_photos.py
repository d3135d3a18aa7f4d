"""Tags for photos: accuracy, time and memory of the default model on coco_tags.

CALIBRANT_DATA=... python benchmarks/label_photos.py

Name an empty folder in CALIBRANT_CACHE to include the backbone's time.
"""

import resource
import time

from label_data import load, print_header, print_row

from calibrant.labels import train
from calibrant.labels.features.photos import PhotoBackbone

KEYS = ("set_accuracy", "coverage@80", "ece", "instance_f1")

if __name__ == "__main__":
    (known, unseen), seconds = load("coco_tags"), [time.process_time()]
    for data in (known, unseen):
        PhotoBackbone.named(None).look_at(data.X.values["image"])
    seconds.append(time.process_time())
    model = train(known, n_jobs=1)
    metrics = model.evaluate(unseen).metrics
    seconds.append(time.process_time())
    print_header(*KEYS, "unfamiliar", "backbone, CPU s", "the rest, CPU s", "peak GB")
    print_row(
        *(f"{100 * metrics[key]:.1f}" for key in KEYS),
        f"{100 * (model.reasons(unseen.X) != '').mean():.1f}",
        f"{seconds[1] - seconds[0]:.0f}",
        f"{seconds[2] - seconds[1]:.0f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f}",
    )
