# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""'c2lab exec': a lab of its own for one run of a server and a client."""

import concurrent.futures
import os
import shutil
import signal
import sys
from concurrent.futures import FIRST_COMPLETED, Future

from . import findings, lifecycle, streams
from .config import Config
from .state import LabFiles
from .steps import LabError, say

_LISTEN_SECONDS = 20
_SERVER_END_SECONDS = 5
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)

_AWAIT_ANY_LISTENER = """
until [ -n "$(rdma resource show cm_id state LISTEN; ss -Hltun)" ]; do sleep 0.05; done
"""


def run(config: Config, server: str, caller: str) -> int:
    """Return the client's status if it failed, else the server's."""
    if len(config.nodes) < 2:
        raise LabError("a server and a client take two guests")
    files = LabFiles(f"exec-{os.getpid()}")
    for number in _ENDING_SIGNALS:
        signal.signal(number, _end)
    keep_logs = False
    try:
        lifecycle.up(files, config, owned=True)
        return _judge(files, config, _converse(files, server, caller))
    except LabError:
        keep_logs = True
        raise
    finally:
        _ignore_signals()
        lifecycle.down(files)
        if not keep_logs:
            shutil.rmtree(files.directory, ignore_errors=True)


def _judge(files: LabFiles, config: Config, status: int) -> int:
    if not status and not config.check:
        return 0
    found = findings.collect(files)
    hazards = [finding for finding in found if finding.severity == "hazard"]
    if status or hazards:
        print(findings.to_text(found), end="", file=sys.stderr)
    if hazards and not status:
        say("the programs succeeded, but --check found a hazard; --suppress KIND hides a kind")
        return 1
    return status


def _converse(files: LabFiles, server: str, caller: str) -> int:
    served = streams.start(files, "a", ["sh", "-c", server])
    listening = streams.start(files, "a", ["sh", "-c", _AWAIT_ANY_LISTENER])
    if not _wait([served, listening], _LISTEN_SECONDS):
        say(f"the server has opened no port in {_LISTEN_SECONDS} s; starting the client anyway")
    if served.done() and served.result():
        say(f"the server ended with status {served.result()} before the client began")
        return served.result()
    status = streams.run(files, "b", ["sh", "-c", caller])
    if not _wait([served], _SERVER_END_SECONDS):
        say("the server still runs; ending it")
        return status
    return status or served.result()


def _wait(commands: list[Future[int]], seconds: int) -> bool:
    return bool(concurrent.futures.wait(commands, seconds, FIRST_COMPLETED).done)


def _end(number: int, _: object) -> None:
    _ignore_signals()
    raise SystemExit(128 + number)


def _ignore_signals() -> None:
    """A second Ctrl-C must not cut the cleaning up short."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
