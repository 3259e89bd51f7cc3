"""Runs the named benchmarks (by default, the speed benchmarks), each in a separate process."""

import argparse
import subprocess
import sys

SPEED_BENCHMARKS = (
    "filter",
    "profile",
    "scaling",
    "commands",
    "html_speed",
    "stream",
    "stream_state",
    "interfaces",
    "review",
)

parser = argparse.ArgumentParser(prog="make bench CORPUS=directory ARGS=", description=__doc__)
parser.add_argument("corpus", help="the directory with dev_crawl.jsonl.gz and the labelled sets")
parser.add_argument(
    "names", nargs="*", default=SPEED_BENCHMARKS, help="modules of benchmarks/, such as quality"
)
arguments = parser.parse_args()
for name in arguments.names:
    print(f"\n== {name} ==", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", arguments.corpus], check=True)
