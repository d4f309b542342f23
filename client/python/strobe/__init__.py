"""Publish a program's own metrics to the node's strobed, and read the node's state.

An update is a write to shared memory, and is safe from any thread. With no daemon
everything works as usual, and publishing begins when one appears. Why a series is
not collected is a warning of the logger "strobe".
"""

from strobe._reader import Reader, Reading, Row, Status
from strobe._series import Counter, Gauge, Timer, counter, gauge, phase, set_rank, timer

__all__ = [
    "Counter",
    "Gauge",
    "Reader",
    "Reading",
    "Row",
    "Status",
    "Timer",
    "counter",
    "gauge",
    "phase",
    "set_rank",
    "timer",
]
