"""The labelling app in Chromium: python benchmarks/labelling.py WORK_FOLDER [actions|speed|kills...]

`actions` plays a person who knows the true labels and makes no mistake. They label 25 images one by one, then
go through the grids, where they point at each wrong image and press its key. Every key and click counts.
"""

import csv
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

import vx
from measuring import print_row

SINGLY, KILLS = 25, 50
SCREEN = {"width": 1920, "height": 1080}  # It shows a whole grid.
IS_IDLE = """async () => {
  const { store } = await import("./static/store.js");
  const state = store.state;
  return state && !store.unsaved.length && !state.model.doing && state.model.version === state.version;
}"""
# From the key to the frame in which the next image is drawn.
WATCH_KEYS = """window.waits = [];
addEventListener("keydown", async (event) => {
  await new Promise((resolve) => setTimeout(resolve));
  await document.querySelector("#viewer img").decode();
  requestAnimationFrame(() => waits.push(performance.now() - event.timeStamp));
});"""


def sets():
    def truth(path):
        with (vx.data_dir() / path).open() as file:
            return {row["file"]: row["label"] for row in csv.DictReader(file)}

    return {
        "Food-11's pool": (
            vx.data_dir() / "food-11/training/unlabeled/00",
            truth("food-11-unlabeled-answers.csv"),
        ),
        "aerial": (vx.data_dir() / "domains/aerial/train", truth("domains/aerial/train.csv")),
    }


@contextmanager
def running(folder, labels, **options):
    command = [sys.executable, "-m", "vx", "label", folder, "--labels", labels, "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, **options
    ) as app:
        try:
            yield app, app.stdout.readline().strip()
        finally:
            app.kill()


class Player:
    def __init__(self, page, truth):
        self.page, self.truth, self.actions, self.naming = page, truth, 0, 0

    def wait(self):
        while not self.page.evaluate(IS_IDLE):
            time.sleep(0.05)

    def press(self, key):
        self.actions += 1
        self.page.keyboard.press(key)

    def give(self, label):
        rows = self.page.evaluate(
            "[...document.querySelectorAll('.pick')].map((row) => row.innerText.split('\\n'))"
        )
        if key := next((row[0] for row in rows if row[1] == label), None):
            self.press(key.replace("⇧", "Shift+Digit"))
        else:
            typed = ("" if label[0].isalpha() else "/") + label + "\n"
            self.page.keyboard.type(typed)
            self.actions, self.naming = self.actions + len(typed), self.naming + len(typed)

    def label_one(self):
        self.give(self.truth[self.page.get_attribute("#viewer img", "alt")])
        self.wait()

    def confirm_all(self):
        self.press("]")
        while (title := self.page.inner_text("#grid-title")) != "Nothing to confirm":
            if not title.startswith("Are these"):
                time.sleep(0.05)
                continue
            for tile in self.page.locator(".tile").all():
                if title != f"Are these all {(label := self.truth[tile.get_attribute('title')])}?":
                    tile.hover()
                    self.give(label)
            kept = self.page.locator(".tile:not(.refused)").count()
            self.page.wait_for_selector(f"#grid-accept:has-text('Accept {kept} ')")
            self.press("Enter")
            self.wait()


def actions(browser, work):
    print_row("Set", "Images", "Right", "Keys and clicks", "Of those, typing names", "For each image")
    for name, (folder, truth) in sets().items():
        labels = Path(tempfile.mkdtemp(dir=work)) / "labels.csv"
        with running(folder, labels) as (_, address), browser.new_page(viewport=SCREEN) as page:
            page.goto(address)
            player = Player(page, truth)
            player.wait()
            for _ in range(SINGLY):
                player.label_one()
            player.confirm_all()
        right = sum(truth[s.name] == s.label for s in vx.read_folder(folder, labels=labels).train) / len(
            truth
        )
        print_row(
            name,
            len(truth),
            f"{right:.1%}",
            player.actions,
            player.naming,
            f"{player.actions / len(truth):.3f}",
        )


def speed(browser, work):
    """From an empty cache, so the network is compiled and the images are embedded meanwhile."""
    print_row("Set", "First image, s", "Key to image, median ms", "Slowest")
    for name, (folder, _) in sets().items():
        home = Path(tempfile.mkdtemp(dir=work))
        with browser.new_page() as page:
            began = time.perf_counter()
            with running(folder, home / "labels.csv", env=os.environ | {"VX_CACHE": str(home)}) as (
                _,
                address,
            ):
                page.goto(address)
                page.wait_for_selector("#viewer img")
                first = time.perf_counter() - began
                page.keyboard.type("aa\nbb\n")
                page.wait_for_selector(".class:nth-child(2)")
                page.evaluate(WATCH_KEYS)
                page.keyboard.type("12" * 25, delay=400)
                waits = page.evaluate("waits")
        print_row(name, f"{first:.1f}", f"{median(waits):.0f}", f"{max(waits):.0f}")


def kills(browser, work):
    """A label counts as saved once the page says so."""
    (folder, _), labels = sets()["Food-11's pool"], Path(tempfile.mkdtemp(dir=work)) / "labels.csv"
    draw, typed, shown, lost = random.Random(0), {}, set(), set()
    context = browser.new_context()
    for _ in range(KILLS):
        with running(folder, labels) as (app, address), context.new_page() as page:
            page.goto(address)
            page.wait_for_selector("#viewer img")
            threading.Timer(draw.uniform(0.2, 0.8), app.kill).start()
            while app.poll() is None:
                file, label = page.get_attribute("#viewer img", "alt"), draw.choice("abc")
                page.keyboard.type(f"{label}\n")
                typed[file] = label
                page.wait_for_selector("#saving.good, #saving.bad")
                if page.inner_text("#saving") != "Saved":
                    break
                shown.add(file)
            app.wait()
        on_disk = {sample.name: sample.label for sample in vx.read_folder(folder, labels=labels).train}
        lost |= {file for file in shown if on_disk.get(file) != typed[file]}
    print(f"{KILLS} kills: {len(shown)} labels were shown as saved, and {len(lost)} of them lost.")
    print(f"Of {len(typed) - len(shown)} that weren't, {len(on_disk.keys() - shown)} were saved later.")


if __name__ == "__main__":
    (home := Path(sys.argv[1]).absolute()).mkdir(parents=True, exist_ok=True)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for part in sys.argv[2:] or ("actions", "speed", "kills"):
            {"actions": actions, "speed": speed, "kills": kills}[part](chromium, home)
