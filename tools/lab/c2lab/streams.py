# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs a command in a guest on this process's standard streams."""

import contextlib
import os
import select
import signal
import termios
import threading
import tty
from concurrent.futures import Future

from .agent import LAB_FAILURE, Session
from .state import LabFiles
from .steps import say

_CHUNK = 65536
_DESCRIPTORS = {"stdout": 1, "stderr": 2}


def _write_all(stream: str, data: bytes) -> None:
    """Any process that shares a standard stream may have made it non-blocking."""
    descriptor = _DESCRIPTORS[stream]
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


def _forward_input(session: Session) -> None:
    with contextlib.suppress(OSError):
        while data := _read_input():
            session.write(data)
    session.write(b"")


def _follow(session: Session, node: str, with_input: bool = True) -> int:
    """Return the command's status."""
    if with_input:
        threading.Thread(target=_forward_input, args=[session], daemon=True).start()
    else:
        session.write(b"")
    try:
        end = session.receive(_write_all)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    if not end:
        if with_input:
            say("the lab went down")
        return LAB_FAILURE
    if end.error:
        say(f"{node}: {end.error}")
    return end.status


def run(files: LabFiles, node: str, argv: list[str]) -> int:
    # In the background of a terminal, find no input instead of being stopped.
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    return _follow(Session(files, node, argv), node)


def start(files: LabFiles, node: str, argv: list[str]) -> Future[int]:
    """Run a command in the background, with no input."""
    session = Session(files, node, argv)
    status: Future[int] = Future()

    def wait() -> None:
        try:
            status.set_result(_follow(session, node, with_input=False))
        except OSError as error:
            status.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    return status


def shell(files: LabFiles, node: str) -> int:
    if not os.isatty(0):
        return run(files, node, ["bash"])
    terminal = {"type": os.environ.get("TERM", "dumb"), "size": termios.tcgetwinsize(0)}
    session = Session(files, node, ["bash", "--login"], terminal=terminal)

    def resize(*_: object) -> None:
        # A signal handler must not wait for a lock that the code it interrupted may hold.
        threading.Thread(target=session.resize, args=[termios.tcgetwinsize(0)]).start()

    signal.signal(signal.SIGWINCH, resize)
    settings = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSADRAIN)
        return _follow(session, node)
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, settings)
