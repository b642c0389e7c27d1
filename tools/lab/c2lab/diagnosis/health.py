# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Finds out whether RDMA works in each guest now. The supervisor knows only how the boot went."""

from concurrent.futures import ThreadPoolExecutor

from ..base.config import Node
from ..base.state import LabFiles
from ..base.steps import PATIENCE, LabError
from ..control import adapters, streams
from ..control.agent import Message
from ..control.processes import is_stopped

_ANSWER_SECONDS = 10 * PATIENCE
# Reading the state sends the adapter no command, so it does not count towards a fault's --after.
_PORT_IS_ACTIVE = ["sh", "-c", "grep -qsw ACTIVE /sys/class/infiniband/*/ports/1/state"]
_ADAPTER_PROBLEMS = {
    "unplugged": "the adapter is unplugged",
    "stalled": "the adapter's firmware does not answer",
    "closed": "no driver has the adapter open: it is unloaded, or cannot reach the adapter",
}


def report(files: LabFiles) -> Message:
    is_up = files.is_up()
    return {"name": files.name, "up": is_up, "sound": False, **(examine(files) if is_up else {})}


def examine(files: LabFiles) -> Message:
    """Return the supervisor's status, with each adapter's own and with what is wrong now.

    A guest that booted well, but in which RDMA does not work, has the state "failed" and an error.
    """
    status: Message = dict(files.read_status() or {})
    if not status:
        return status
    guests = status["guests"]
    nodes = files.read_config().nodes
    with ThreadPoolExecutor(len(nodes)) as pool:
        list(pool.map(lambda node: _examine_guest(files, node, guests[node.name]), nodes))
    status["sound"] = all(guest["state"] == "ready" for guest in guests.values())
    return status


def _examine_guest(files: LabFiles, node: Node, guest: Message) -> None:
    was_ready = guest["state"] == "ready"
    try:
        if node.device.emulated:
            guest["adapter"] = adapters.status(files, node.name, _ANSWER_SECONDS)
            _check_adapter(guest["adapter"])
        if was_ready:
            _check_port(files, node, guest["qemu_pid"])
    except LabError as problem:
        if was_ready:
            guest.update(state="failed", error=str(problem))


def _check_adapter(adapter: Message) -> None:
    if adapter["state"] in _ADAPTER_PROBLEMS:
        raise LabError(_ADAPTER_PROBLEMS[adapter["state"]])
    if not adapter["link_up"]:
        raise LabError("the adapter's link is down")


def _check_port(files: LabFiles, node: Node, qemu_pid: int) -> None:
    if is_stopped(qemu_pid):
        raise LabError(f"QEMU is stopped: continue it with 'kill -CONT {qemu_pid}'")
    try:
        status = streams.start(files, node.name, _PORT_IS_ACTIVE, lab=True).result(_ANSWER_SECONDS)
    except TimeoutError:
        raise LabError(f"the guest has not answered in {_ANSWER_SECONDS:g} s") from None
    if status:
        raise LabError("the guest has no active RDMA port")
