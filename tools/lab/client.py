# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs a command in a guest on this process's standard streams. relay.py has the protocol."""

import base64
import contextlib
import json
import os
import select
import signal
import socket
import termios
import threading
import tty
from concurrent.futures import Future
from typing import Any

from .state import LabFiles
from .steps import LabError, say

Message = dict[str, Any]

# As with ssh: the lab failed, not the command.
LAB_FAILURE = 255

_CHUNK = 65536
_WINDOW = 4
_STREAMS = {"stdout": 1, "stderr": 2}


def socket_name(node: str) -> str:
    return f"{node}.sock"


def connect(files: LabFiles, name: str) -> socket.socket:
    """Connect to one of the supervisor's sockets."""
    files.require_up()
    connection = socket.socket(socket.AF_UNIX)
    # The full path may be too long for a socket address.
    directory = os.open(files.runtime, os.O_PATH)
    try:
        connection.connect(f"/proc/self/fd/{directory}/{name}")
    except OSError as error:
        connection.close()
        raise LabError(f"cannot reach the lab's {name}: {error.strerror}") from error
    finally:
        os.close(directory)
    return connection


def connect_to_guest(files: LabFiles, name: str) -> socket.socket:
    return connect(files, socket_name(files.read_config().node(name).name))


def _write_all(descriptor: int, data: bytes) -> None:
    """Any process that shares a standard stream may have made it non-blocking."""
    while data:
        try:
            data = data[os.write(descriptor, data):]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _read_input() -> bytes:
    """Return no bytes only at the end of the input, even if that is non-blocking."""
    while True:
        try:
            return os.read(0, _CHUNK)
        except BlockingIOError:
            select.select([0], [], [])


class _Session:
    def __init__(self, files: LabFiles, node: str) -> None:
        self._node = node
        self._lock = threading.Lock()
        self._credit = threading.Semaphore(_WINDOW)
        self._socket = connect_to_guest(files, node)

    def send(self, kind: str, **fields: object) -> None:
        # If the lab has gone, run() finds out and says so.
        with self._lock, contextlib.suppress(ConnectionError):
            self._socket.sendall(json.dumps({"type": kind, **fields}).encode() + b"\n")

    def run(self, with_input: bool = True, **request: object) -> int:
        self.send("start", **request)
        if with_input:
            threading.Thread(target=self._forward_input, daemon=True).start()
        else:
            self.send("stdin", data="")
        with contextlib.suppress(ConnectionResetError):
            for line in self._socket.makefile("rb"):
                if (status := self._handle(json.loads(line))) is not None:
                    return status
        if with_input:
            say("the lab went down")
        return LAB_FAILURE

    def _handle(self, message: Message) -> int | None:
        match message["type"]:
            case "ack":
                self._credit.release()
            case "exit":
                if "error" in message:
                    say(f"{self._node}: {message['error']}")
                return int(message["status"])
            case stream:
                try:
                    _write_all(_STREAMS[stream], base64.b64decode(message["data"]))
                except BrokenPipeError:
                    return 128 + signal.SIGPIPE
                self.send("ack")
        return None

    def _forward_input(self) -> None:
        with contextlib.suppress(OSError):
            while data := _read_input():
                self._credit.acquire()
                self.send("stdin", data=base64.b64encode(data).decode())
        self.send("stdin", data="")


def run(files: LabFiles, node: str, argv: list[str]) -> int:
    # In the background of a terminal, find no input instead of being stopped.
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    return _Session(files, node).run(argv=argv)


def start(files: LabFiles, node: str, argv: list[str]) -> Future[int]:
    """Run a command in the background, with no input."""
    session = _Session(files, node)
    status: Future[int] = Future()

    def wait() -> None:
        try:
            status.set_result(session.run(with_input=False, argv=argv))
        except OSError as error:
            status.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    return status


def shell(files: LabFiles, node: str) -> int:
    if not os.isatty(0):
        return run(files, node, ["bash"])
    session = _Session(files, node)

    def resize(*_: object) -> None:
        # A signal handler must not wait for a lock that the code it interrupted may hold.
        size = termios.tcgetwinsize(0)
        threading.Thread(target=session.send, args=["resize"], kwargs={"size": size}).start()

    signal.signal(signal.SIGWINCH, resize)
    terminal = {"type": os.environ.get("TERM", "dumb"), "size": termios.tcgetwinsize(0)}
    settings = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSADRAIN)
        return session.run(argv=["bash", "--login"], terminal=terminal)
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, settings)
