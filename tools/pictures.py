"""Make the manual's pictures from the demo's synthetic data: python tools/pictures.py docs

It needs Chromium, and downloads nothing.
"""

import re
import shutil
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

CALIBRANT = [sys.executable, "-m", "calibrant"]


def calibrant(line):
    subprocess.run([*CALIBRANT, *line.split()], check=True)


@contextmanager
def serving(line):
    command = [*CALIBRANT, "serve", *line.split(), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for said in server.stderr if (found := re.search("http.*", said)))
        finally:
            server.terminate()


def review(page):
    with serving("documents.calibrant --store queue.db") as address:
        page.set_viewport_size({"width": 900, "height": 600})
        page.goto(address)
        page.locator("body[aria-busy=false] #item").wait_for()
        while len(page.locator(".text").inner_text()) < 130:  # A longer ticket shows more.
            shown = page.inner_text("#id")
            page.keyboard.press("s")
            page.locator(f"body[aria-busy=false] #id:not(:text-is('{shown}'))").wait_for()
        page.screenshot(path="review.png")
    return "review.png"


def audit(page):
    calibrant("audit other-model.csv --confidence score --accuracy 0.9 --report audit.html")
    page.set_viewport_size({"width": 1100, "height": 860})
    page.goto(Path("audit.html").resolve().as_uri())
    page.screenshot(path="audit.png")
    return "audit.png"


def balance(page):
    calibrant("graphs evaluate scenes.calibrant scenes-test.jsonl --report scenes.html")
    page.set_viewport_size({"width": 1100, "height": 860})
    page.goto(Path("scenes.html").resolve().as_uri())
    page.locator("section", has_text="Each point is one").screenshot(path="balance.png")
    return "balance.png"


def graph(page):
    calibrant(
        "graphs train photos/graphs.jsonl --task sgdet --backbone pixels --out shapes.calibrant"
    )
    calibrant("graphs predict shapes.calibrant new-photos --out graphs.jsonl --draw drawn")
    return "drawn/scene-1-2.jpg"


def main(out, names):
    with TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
        calibrant("demo --out .")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for draw in (review, audit, balance, graph):
            if not names or draw.__name__ in names:
                with Image.open(draw(page)) as picture:
                    picture.convert("RGB").quantize(256).save(out / f"{draw.__name__}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
