# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Asks a guest's adapter, or the slot that holds it.

An adapter's control socket and the supervisor's socket for each guest's slot both take a line of
JSON and answer with one, which has an "error" if the request failed.
"""

import json

from ..base.state import LabFiles
from ..base.steps import LabError
from .agent import Message
from .processes import is_stopped

_ANSWER_SECONDS = 90


def control_socket(node: str) -> str:
    return f"{node}-control.sock"


def slot_socket(node: str) -> str:
    return f"{node}-slot.sock"


def status(files: LabFiles, node: str, seconds: float = _ANSWER_SECONDS) -> Message:
    return ask(files, node, {"command": "status"}, seconds)


def is_running(files: LabFiles, node: str) -> bool:
    """Whether the guest's c2emu runs. It is an error to ask of a guest that never has one."""
    return _emulator_pid(files, node) is not None


def missing(node: str) -> LabError:
    return LabError(f"guest {node} has no adapter: give it one with 'c2lab fault {node} plug'")


def ask(files: LabFiles, node: str, request: Message, seconds: float = _ANSWER_SECONDS) -> Message:
    pid = _emulator_pid(files, node)
    if pid is None:
        raise missing(node)
    if is_stopped(pid):
        raise LabError(f"c2emu for guest {node} is stopped: continue it with 'kill -CONT {pid}'")
    return _exchange(files, control_socket(node), request, seconds)


def ask_slot(files: LabFiles, node: str, kind: str) -> None:
    _exchange(files, slot_socket(node), {"kind": kind}, _ANSWER_SECONDS)


def _emulator_pid(files: LabFiles, node: str) -> int | None:
    device = files.read_config().node(node).device
    if not device.emulated:
        raise LabError(f"guest {node} has {device}: only c2, classic and roce can be given faults")
    lab = files.read_status()
    return lab["guests"][node]["emulator_pid"] if lab else None


def _exchange(files: LabFiles, socket_name: str, request: Message, seconds: float) -> Message:
    with files.connect(socket_name) as connection, connection.makefile("rb") as lines:
        connection.settimeout(seconds)
        try:
            connection.sendall(json.dumps(request).encode() + b"\n")
            line = lines.readline()
        except OSError as error:
            raise LabError(f"no answer on {socket_name}: {error}") from error
    answer: Message = json.loads(line) if line else {"error": f"no answer on {socket_name}"}
    if "error" in answer:
        raise LabError(answer["error"])
    return answer
