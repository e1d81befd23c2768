"""Draws washers, labels some in the app and takes docs/label.png: python docs/screenshot.py"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from playwright.sync_api import sync_playwright

CLASSES = ("chipped", "good", "rusty", "scratched")
SIDE = 448


def washer(kind, random):
    def mottling(cells):
        coarse = Image.fromarray(random.standard_normal((cells, cells), np.float32))
        return np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC))[..., None]

    rows, columns = np.indices((SIDE, SIDE))[..., None] / SIDE - random.uniform(0.45, 0.55, (2, 1, 1, 1))
    radius, angle, outer = np.hypot(rows, columns), np.arctan2(rows, columns), random.uniform(0.34, 0.42)
    shine = 35 * np.cos(2 * angle + random.uniform(0, 6)) + 5 * np.sin(400 * radius) + 3 * mottling(100)
    metal = np.array([165, 170, 178]) + shine
    is_metal = (radius < outer) & (radius > 0.42 * outer)
    if kind == "rusty":
        share = (mottling(7) + 0.4 * mottling(40)).clip(0, 1)
        metal = metal * (1 - share) + share * (np.array([140, 70, 30]) + 12 * mottling(90))
    if kind == "chipped":
        turn = random.uniform(0, 7)
        is_metal &= np.hypot(
            rows - outer * np.sin(turn), columns - outer * np.cos(turn)
        ) > 0.11 + 0.015 * mottling(25)
    drawn = Image.fromarray(metal.clip(0, 255).astype(np.uint8))
    for _ in range(5 if kind == "scratched" else 0):
        ImageDraw.Draw(drawn).line(random.uniform(30, SIDE - 30, 4).tolist(), (60, 62, 68), 3)
    belt = np.array([38, 66, 62]) + 4 * mottling(120) + 4 * mottling(5)
    whole = np.where(is_metal, np.asarray(drawn), belt)
    return Image.fromarray(whole.clip(0, 255).astype(np.uint8)).filter(ImageFilter.GaussianBlur(0.8))


def main(work):
    random, truth = np.random.default_rng(0), {}
    (work / "washers").mkdir()
    for number in range(200):
        truth[f"{number}.jpg"] = CLASSES[number % 4]
        washer(CLASSES[number % 4], random).save(work / "washers" / f"{number}.jpg", quality=92)
    (work / "labels.csv").write_text(
        "file,label\n" + "".join(f"{n},{c}\n" for n, c in list(truth.items())[:24])
    )
    command = [sys.executable, "-m", "vx", "label", "washers", "--no-browser"]
    with (
        subprocess.Popen(command, cwd=work, stdout=subprocess.PIPE, text=True) as app,
        sync_playwright() as driver,
    ):
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1200, "height": 560}
        )
        page.goto(app.stdout.readline().strip())
        page.wait_for_selector("#summary:has-text('estimated')")
        page.wait_for_selector("#model:empty", state="attached", timeout=120_000)
        page.keyboard.type("]3")
        page.wait_for_selector("#grid-title:has-text('rusty')")
        page.wait_for_timeout(2000)
        page.screenshot(path=Path(__file__).with_name("label.png"))
        app.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
