"""Prints the nanoseconds that each operation takes, as the median of seven rounds."""

import statistics
import timeit

import strobe

CALLS = 20_000
names = {
    "counter": strobe.counter("counter"),
    "gauge": strobe.gauge("gauge"),
    "timer": strobe.timer("timer"),
    "reader": strobe.Reader("cpu", "all", ["user_ms", "idle_ms"]),
}
for statement in ("counter.add(1)", "gauge.set(1)", "timer.record(1e-9)", "with timer: pass", "reader.read()"):
    print(statistics.median(timeit.repeat(statement, repeat=7, number=CALLS, globals=names)) / CALLS * 1e9)
