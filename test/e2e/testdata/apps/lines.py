"""Counts its lines of input, and makes one series that is refused."""

import sys

import strobe

lines = strobe.counter("lines", language="python")
strobe.counter("not valid").add()
print("ready", flush=True)
for _ in sys.stdin:
    lines.add()
