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


def _identity(fd: int) -> tuple[int, int] | None:
    """A program may close every descriptor and use the numbers again."""
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Link:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answered = threading.Event()
        self._path = ""
        self._socket: socket.socket | None = None
        self._segments: list[int] = []
        # A mapping that is freed closes a descriptor of its own, whatever that has become.
        self._mappings: list[mmap.mmap] = []
        self._identities: dict[int, tuple[int, int] | None] = {}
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
            self._mappings.append(memory)
            self._segments.append(fd)
            self._identities[fd] = _identity(fd)
            if len(self._segments) == 1:
                self._start()
            else:
                self._offer(fd)
            connected = self._socket is not None
        if connected:  # The daemon could not match a process to its job once it had exited.
            self._answered.wait(1)
        return memoryview(memory)[SLOT_BYTES:]

    def for_child(self) -> Link:
        """Returns a new link for a child of fork, and closes its copies of descriptors."""
        self._disconnect()
        for fd in filter(self._is_ours, self._segments):
            os.close(fd)
        link = Link()
        link._mappings = self._mappings
        return link

    def _is_ours(self, fd: int) -> bool:
        identity = _identity(fd)
        return identity is not None and identity == self._identities.get(fd)

    def _disconnect(self) -> None:
        connection, self._socket = self._socket, None
        if connection is not None and self._is_ours(fd := connection.detach()):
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
            self._identities[connection.fileno()] = _identity(connection.fileno())
            for fd in self._segments:
                self._offer(fd)

    def _offer(self, fd: int) -> None:
        if self._socket is not None and self._is_ours(self._socket.fileno()) and self._is_ours(fd):
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd))
            with contextlib.suppress(OSError):  # the listener reads why
                self._socket.sendmsg([b"publish\n"], [rights], socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)

    def _maintain(self) -> None:
        while True:
            if (connection := self._socket) is not None:
                with contextlib.suppress(OSError):
                    self._listen(connection)
                with self._lock:
                    self._disconnect()
                self._answered.set()
            time.sleep(1)
            with self._lock:
                self._connect()

    def _listen(self, connection: socket.socket) -> None:
        rest = b""
        while self._is_ours(connection.fileno()) and (data := connection.recv(4096)):
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                kind, _, complaint = line.decode(errors="replace").partition(" ")
                if kind != "error":
                    self._answered.set()
                elif complaint not in self._reported:
                    self._reported.add(complaint)
                    log.warning("strobe: %s", complaint)
