"""The time and memory of a whole Python process, and a figure beside its target."""

import math
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

CAPTIONER, IMPORT_TORCH = ("-m", "captioner"), ("-c", "import torch")
TARGETS = "| Figure | Measured | Result | Target | Met |\n|---|---|---|---|---|"

# A child's peak memory starts from its parent's, so each command is started by a bare interpreter.
_METER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:])
_, status, usage = os.wait4(child.pid, 0) if hasattr(os, "wait4") else (0, child.wait(), None)
unit = 1 if sys.platform == "darwin" else 1024
used = (usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6) if usage else ["nan"] * 2
print(time.perf_counter() - start, *used)
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # these two are not numbers on Windows
    megabytes: float
    output: str
    last_message: str


def run(*arguments: object, cache: Path | None = None, given: str = "") -> Cost:
    """`given` is the process's standard input."""
    command = [sys.executable, "-c", _METER, sys.executable, *map(str, arguments)]
    environment = os.environ | ({"CAPTIONER_CACHE": str(cache)} if cache else {})
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, env=environment, check=False
    )
    if done.returncode:
        sys.exit(f"{arguments} failed:\n{done.stderr}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, cpu_seconds, megabytes = map(float, figures.split())
    return Cost(seconds, cpu_seconds, megabytes, output, done.stderr.strip().rpartition("\n")[2])


def median_seconds(commands: list[tuple], repeats: int) -> list[float]:
    """The commands take turns, so that a change in the machine's speed meets them all."""
    rounds = [[run(*command).seconds for command in commands] for _ in range(repeats)]
    return [median(times) for times in zip(*rounds, strict=True)]


def row(what: str, measured: str, value: float, unit: str, low: float = 0, high: float = 0) -> str:
    target = f"at least {low:.3g}" if low else f"at most {high:.3g}"
    is_met = value >= low if low else value <= high
    verdict = "not measured" if math.isnan(value) else "yes" if is_met else "**no**"
    return f"| {what} | {measured} | {value:.3g}{unit} | {target}{unit} | {verdict} |"
