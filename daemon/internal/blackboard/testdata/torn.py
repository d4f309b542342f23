"""Reads a row in which metric i is the tick's number plus i, until it has seen 200 ticks."""

import sys

import strobe

reader = strobe.Reader("wide", "a", [f"m{i}" for i in range(64)], sys.argv[1])
ticks: set[int] = set()
while len(ticks) < 200:
    row = reader.read()
    tick = round(row.time * 1e6)
    assert [reading.value for reading in row.readings] == list(range(tick, tick + 64)), row
    ticks.add(tick)
    if row.status is strobe.Status.REPLACED:
        reader.reopen()
