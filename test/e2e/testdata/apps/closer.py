"""Closes every descriptor as a daemon does, uses the numbers again, and forks."""

import os

import strobe

strobe.counter("before").add()
os.closerange(3, 64)
own = [os.open(os.devnull, os.O_WRONLY) for _ in range(8)]
if os.fork() == 0:
    for fd in own:
        os.write(fd, b"still open")
    strobe.counter("after").add()
    os._exit(0)
assert os.wait()[1] == 0
