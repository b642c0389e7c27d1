# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Ordinary users in the guests."""

import re
from concurrent.futures import wait

from ..base.state import LabFiles
from ..base.steps import PATIENCE, LabError
from . import streams

DEFAULT = "user"

_SECONDS = 60


def parse(text: str) -> str:
    """Return a name or a number, which the guest's c2lab-user takes."""
    if re.fullmatch(r"[A-Za-z_][\w.-]{0,31}", text, re.ASCII):
        return text
    match = re.fullmatch(r"([0-9]+)(?::([0-9]+))?", text)
    if not match or any(int(number) >= 2**31 for number in match.groups("0")):
        raise LabError(f"bad user '{text}': write a name, a number, or UID:GID")
    return ":".join(str(int(number)) for number in match.groups() if number)


def add_everywhere(files: LabFiles, user: str) -> None:
    """A command makes its user in its own guest, but with ssh it may go on to any other."""
    status = files.read_status()
    guests = status["guests"] if status else {}
    ready = [name for name in guests if guests[name]["state"] == "ready"]
    commands = [streams.start(files, node, ["true"], user=user) for node in ready]
    wait(commands, _SECONDS * PATIENCE)
    if any(command.done() and command.result() for command in commands):
        raise LabError(f"cannot run commands as the user {user}")
