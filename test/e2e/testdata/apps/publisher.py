"""Publishes what publisher.c does."""

import math
import os
import threading

import strobe


def work() -> None:
    steps = strobe.counter("steps", solver="cg", level=2)
    solve = strobe.timer("solve")
    for _ in range(5000):
        with solve:
            steps.add(0.5)
    steps.add(-1)
    steps.add(math.nan)


strobe.phase("set,up")
strobe.gauge("residual").set(1.5e-6)
strobe.timer("io", rank=9).record(0.25)
for i in range(100):
    strobe.gauge("many", i=i).set(i)
strobe.gauge("x" * 299).set(1)

strobe.phase("solve")
threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()

forks = strobe.counter("forks")
forks.add()
if os.fork() == 0:
    forks.add(10)
    strobe.counter("forks").add(100)
    os._exit(0)
assert os.wait()[1] == 0
strobe.phase(None)
