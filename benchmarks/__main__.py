"""Runs every timing, each in its own process, and prints their tables."""

import argparse
import subprocess
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", help="a folder of 400 or more full-size photos")
parser.add_argument("--annotations", help="a file with five captions a picture, for scoring")
asked = vars(parser.parse_args())

# Each benchmark, and the option that gives it real input in place of generated input.
OPTIONS = {
    "commands": "photos",
    "captioning": "photos",
    "review": "",
    "matching": "photos",
    "scoring": "annotations",
    "training": "",
    "fine_tuning": "",
}
for name, option in OPTIONS.items():
    flags = [f"--{option}", asked[option]] if asked.get(option) else []
    print(f"\n## {name.replace('_', ' ').capitalize()}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *flags], check=True)
