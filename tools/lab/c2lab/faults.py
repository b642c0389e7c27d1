# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Injects faults, and asks an adapter about itself.

An adapter's control socket and the supervisor's socket for each guest's slot both take a line of
JSON and answer with one, which has an "error" if the request failed.
"""

import json

from .agent import Message
from .config import Device
from .processes import is_stopped
from .state import LabFiles
from .steps import LabError

ADAPTER_KINDS = {
    "link-down": "the link goes down",
    "link-up": "the link comes back",
    "reset-connections": "every connection is reset",
    "qp-error": "connected QPs enter the error state",
    "cq-overrun": "the next completion overruns its CQ",
    "corrupt-crc": "the next frame that arrives has a bad CRC",
    "delay": "the adapter pauses for --milliseconds",
    "fail-command": "the driver's next command fails",
    "hang": "the firmware stops answering",
    "lose-interrupt": "an interrupt is lost",
    "bad-reply": "the driver gets a malformed reply",
    "fatal": "the adapter reports a fatal error",
}
# Only a RoCE port has these. Each lasts until it is given again with a percentage of 0.
PACKET_KINDS = {
    "loss": "--percent of the RoCE packets that arrive are lost",
    "reorder": "--percent of them are overtaken by later ones",
    "duplicate": "--percent of them arrive twice",
}
SLOT_KINDS = {
    "unplug": "the adapter is pulled out without warning",
    "plug": "a new adapter takes the place of one that was unplugged or killed",
    "kill": "the adapter's process dies",
}
KINDS = ADAPTER_KINDS | PACKET_KINDS | SLOT_KINDS

_ANSWER_SECONDS = 90


def adapter_socket(node: str) -> str:
    return f"{node}-control.sock"


def slot_socket(node: str) -> str:
    return f"{node}-slot.sock"


def inject(
    files: LabFiles,
    node: str,
    kind: str,
    after: int = 0,
    milliseconds: int | None = None,
    percent: int | None = None,
) -> None:
    if kind not in KINDS:
        raise LabError(f"unknown fault '{kind}': choose from {', '.join(KINDS)}")
    if after < 0 or (milliseconds or 0) < 0:
        raise LabError("--after and --milliseconds cannot be negative")
    if after and kind in SLOT_KINDS:
        raise LabError(f"'{kind}' happens at once, so it takes no --after")
    if (kind == "delay") != (milliseconds is not None):
        raise LabError("'delay' needs --milliseconds, and no other fault takes it")
    if percent is not None and kind not in PACKET_KINDS:
        raise LabError(f"only {', '.join(PACKET_KINDS)} take --percent")
    if percent is not None and not 0 <= percent <= 100:
        raise LabError(f"--percent must be from 0 to 100, not {percent}")
    running = is_running(files, node)
    if kind in PACKET_KINDS and files.read_config().node(node).device is not Device.ROCE:
        raise LabError(f"'{kind}' needs a RoCE port, which guest {node} lacks: use --device roce")
    if kind == "kill" or (kind == "plug" and not running):
        _ask(files, slot_socket(node), {"kind": "kill" if kind == "kill" else "replace"})
        return
    unplugged = adapter_status(files, node)["state"] == "unplugged"
    if unplugged != (kind == "plug"):
        raise _no_adapter(node) if unplugged else LabError(f"guest {node} has a working adapter")
    request = {"command": "fault", "kind": kind, "after": after}
    if milliseconds is not None:
        request["milliseconds"] = milliseconds
    if percent is not None:
        request["percent"] = percent
    _ask_adapter(files, node, request)


def adapter_status(files: LabFiles, node: str, seconds: int = _ANSWER_SECONDS) -> Message:
    return _ask_adapter(files, node, {"command": "status"}, seconds)


def is_running(files: LabFiles, node: str) -> bool:
    """Whether the guest's c2emu runs. It is an error to ask of a guest that never has one."""
    return _emulator_pid(files, node) is not None


def _emulator_pid(files: LabFiles, node: str) -> int | None:
    device = files.read_config().node(node).device
    if not device.emulated:
        raise LabError(f"guest {node} has {device}: only c2, classic and roce can be given faults")
    status = files.read_status()
    return status["guests"][node]["emulator_pid"] if status else None


def _no_adapter(node: str) -> LabError:
    return LabError(f"guest {node} has no adapter: give it one with 'c2lab fault {node} plug'")


def _ask_adapter(
    files: LabFiles, node: str, request: Message, seconds: int = _ANSWER_SECONDS
) -> Message:
    pid = _emulator_pid(files, node)
    if pid is None:
        raise _no_adapter(node)
    if is_stopped(pid):
        raise LabError(f"c2emu for guest {node} is stopped: continue it with 'kill -CONT {pid}'")
    return _ask(files, adapter_socket(node), request, seconds)


def _ask(
    files: LabFiles, socket_name: str, request: Message, seconds: int = _ANSWER_SECONDS
) -> Message:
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
