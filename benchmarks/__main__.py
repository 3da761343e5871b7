"""Times a whole `captioner caption` process."""

import argparse
import subprocess
import sys
import time

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", default="examples")
command = [sys.executable, "-m", "captioner", "caption", parser.parse_args().photos]
subprocess.run(command, check=True, capture_output=True)
start = time.perf_counter()
lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
print(f"{len(lines) / (time.perf_counter() - start):.1f} pictures a second")
