"""Makes segments, and keeps them with whichever daemon is running."""

from __future__ import annotations

import contextlib
import fcntl
import logging
import mmap
import os
import signal
import socket
import struct
import threading
import time

SLOT_BYTES = 256

# Not every build of Python has these names.
_F_ADD_SEALS = 1033
_SEAL_SIZE_AND_SEALS = 0x7
_SEAL_FUTURE_WRITE = 0x10
_CLOEXEC_AND_SEALABLE = 0x3

log = logging.getLogger("strobe")


def socket_path() -> str:
    return os.environ.get("STROBE_SOCKET") or "/run/strobe/strobed.sock"


def _memfd() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("strobe", _CLOEXEC_AND_SEALABLE)
    import ctypes  # Conda builds Python against a C library older than this call.

    fd = int(ctypes.CDLL(None, use_errno=True).memfd_create(b"strobe", _CLOEXEC_AND_SEALABLE))
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


class Link:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answered = threading.Event()
        self._path = ""
        self._socket: socket.socket | None = None
        self._segments: list[int] = []
        self._reported: set[str] = set()

    def new_segment(self, slots: int) -> memoryview:
        """Returns new slots, which the daemon has been offered."""
        size = (slots + 1) * SLOT_BYTES
        fd = _memfd()
        try:
            with open(fd, "wb", closefd=False) as file:
                file.write(struct.pack("=8sI4xq", b"STROBEAP", 1, time.monotonic_ns()).ljust(size, b"\0"))
            memory = mmap.mmap(fd, size)
            with contextlib.suppress(OSError):  # unknown before Linux 5.1
                fcntl.fcntl(fd, _F_ADD_SEALS, _SEAL_FUTURE_WRITE)
            fcntl.fcntl(fd, _F_ADD_SEALS, _SEAL_SIZE_AND_SEALS)
        except OSError:
            os.close(fd)
            raise
        with self._lock:
            self._answered.clear()
            self._segments.append(fd)
            if len(self._segments) == 1:
                self._start()
            else:
                self._offer(fd)
            connected = self._socket is not None
        if connected:  # The daemon could not match a process to its job once it had exited.
            self._answered.wait(1)
        return memoryview(memory)[SLOT_BYTES:]

    def abandon(self) -> None:
        """Closes the copies of descriptors that a child of fork has."""
        with contextlib.suppress(OSError):  # the program may have closed them
            if self._socket is not None:
                self._socket.close()
            for fd in self._segments:
                os.close(fd)

    def _start(self) -> None:
        self._path = socket_path()
        self._connect()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            with contextlib.suppress(RuntimeError):  # with no thread, it only does not resume
                threading.Thread(target=self._maintain, name="strobe", daemon=True).start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _connect(self) -> None:
        with contextlib.suppress(OSError):
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.setblocking(False)
                connection.connect(self._path)
                connection.setblocking(True)
            except OSError:
                connection.close()
                raise
            self._socket = connection
            for fd in self._segments:
                self._offer(fd)

    def _offer(self, fd: int) -> None:
        if self._socket is not None:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd))
            with contextlib.suppress(OSError):  # the listener reads why
                self._socket.sendmsg([b"publish\n"], [rights], socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)

    def _maintain(self) -> None:
        while True:
            if (connection := self._socket) is not None:
                with contextlib.suppress(OSError):
                    self._listen(connection)
                with self._lock:
                    self._socket = None
                    connection.close()
                self._answered.set()
            time.sleep(1)
            with self._lock:
                self._connect()

    def _listen(self, connection: socket.socket) -> None:
        rest = b""
        while data := connection.recv(4096):
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                kind, _, complaint = line.decode(errors="replace").partition(" ")
                if kind != "error":
                    self._answered.set()
                elif complaint not in self._reported:
                    self._reported.add(complaint)
                    log.warning("strobe: %s", complaint)
