"""The review page with 100,000 captioned pictures, in the Chromium on the PATH."""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import psutil
from msgspec.structs import replace
from playwright.sync_api import Page, sync_playwright

from benchmarks.inputs import EXAMPLES, repeated, unseen
from benchmarks.meter import CAPTIONER, TARGETS, row
from captioner.data.folders import find_pictures, scan_pictures
from captioner.labels.following import stamp
from captioner.labels.label import Label, MachineCaption
from captioner.labels.output_file import open_output
from captioner.labels.request import Request
from captioner.labels.sidecars import open_sidecars

WORDS = ["red", "old", "small", "dog", "cat", "rocket", "cup", "table", "street", "garden"]
FIRST_SCREEN = """() => document.images[0]?.src && [...document.querySelectorAll("article img")]
  .every(x => x.naturalWidth || x.getBoundingClientRect().top > innerHeight)"""
FRAME_TIMES = """async () => {
  const times = [];
  for (let frame = 0, last = await new Promise(requestAnimationFrame); frame < 200; frame++) {
    scrollBy(0, 50);
    const now = await new Promise(requestAnimationFrame);
    times.push(now - last);
    last = now;
  }
  return times.sort((a, b) => a - b);
}"""


def make_labels(folder: Path, count: int, is_table: bool) -> list[str]:
    """As `caption` leaves them, with made-up captions. Returns the flags that name them."""
    photos = unseen(folder.with_suffix(".originals"), find_pictures([EXAMPLES]), 100)
    pictures = scan_pictures([repeated(folder, photos, count)]).pictures
    chance, table, labels = random.Random(0), folder / "captions.csv", {}
    for number, picture in enumerate(pictures):
        text = f"A {' '.join(chance.choices(WORDS, k=9))}."
        machine = MachineCaption(text, chance.random(), "", "photo")
        labels[picture] = Label(stamp(picture), f"0:{number:024}", machine)
    if is_table:
        with open_output(table, Request()) as view:
            for picture, label in labels.items():
                view.put(view.name(picture), label)
            view.save(is_complete=False)
        return ["-o", str(table)]
    sidecars = open_sidecars("txt", pictures, Request())
    for picture, label in labels.items():
        Path(path := sidecars.where(picture)).write_text(label.machine.text)
        sidecars.put(picture, replace(label, shown=label.counting(), file_stamp=stamp(path)))
    sidecars.commit()
    return ["--sidecar", "txt"]


def seconds_until_answered(page: Page, *keys: str) -> float:
    start = time.perf_counter()
    for key in keys:
        page.keyboard.press(key)
    page.evaluate("import('./server.js').then(server => server.inTurn(() => {}))")
    return time.perf_counter() - start


def measure(page: Page, folder: Path, flags: list[str], what: str) -> None:
    command = [sys.executable, *CAPTIONER, "review", str(folder), *flags, "--no-browser"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            ready, used = time.perf_counter(), sum(psutil.Process(server.pid).cpu_times()[:2])
            page.goto(address)
            page.wait_for_function(FIRST_SCREEN)
            shown = time.perf_counter()
            seconds_until_answered(page)
            frames = page.evaluate(FRAME_TIMES)
            page.keyboard.press("Home")
            page.wait_for_selector("article[aria-posinset='1']:focus")
            edits = [seconds_until_answered(page, "e", "x", "Enter", "Escape") for _ in range(6)]
            page.get_by_label("Filter by words").fill("red dog")
            filtering = seconds_until_answered(page, "Enter")
        finally:
            server.terminate()
    starting = f"{ready - start:.2f} s to start, {used:.2f} s of it on the CPU"
    for line in (
        row("First screen, from opening the address", what, shown - ready, " s", high=2),
        row("First screen, from the command", f"{what}; {starting}", shown - start, " s", high=2),
        row("A frame of scrolling, 95th percentile", what, frames[189], " ms", high=34),
        row(
            "An edit on disk", f"{what}; the first {edits[0]:.2f} s", median(edits), " s", high=0.5
        ),
        row("A filter by words", what, filtering, " s", high=1),
    ):
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    count = parser.parse_args().count
    print(TARGETS)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for what in ("a CSV table", "text sidecars"):
            flags = make_labels(Path(scratch, what), count, is_table="table" in what)
            with closing(browser.new_page()) as page:
                measure(page, Path(scratch, what), flags, f"{count:,} pictures, {what}")


if __name__ == "__main__":
    main()
