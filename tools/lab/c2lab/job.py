# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""'c2lab exec': a lab of its own for one command, or for a server and a client."""

import concurrent.futures
import contextlib
import math
import os
import shutil
import signal
import sys
import time
from concurrent.futures import FIRST_COMPLETED, Future
from dataclasses import dataclass, field
from pathlib import Path

from . import adapters, evidence, findings, lifecycle, streams, trace, users
from .config import Config
from .state import LabFiles
from .steps import PATIENCE, LabError, say

_LISTEN_SECONDS = 20 * PATIENCE
_SERVER_END_SECONDS = 5 * PATIENCE
_SERVER_HANG_SECONDS = 30 * PATIENCE
_ANSWER_SECONDS = 10
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)

_AWAIT_ANY_LISTENER = "until c2lab-await-listener any 2>/dev/null; do :; done"


@dataclass(frozen=True)
class Job:
    """The fields are the arguments of 'c2lab exec'."""

    command: list[str] = field(default_factory=list)
    server: str | None = None
    client: str | None = None
    user: str | None = None
    timeout: float | None = None
    wait_server: bool = False
    require_rdma: bool = False
    trace: Path | None = None
    logs: Path | None = None

    def check(self, config: Config) -> None:
        pair = [self.server is not None, self.client is not None]
        if self.command and any(pair):
            raise LabError(f"'{self.command[0]}' is one too many: quote --server and --client")
        if not self.command and not all(pair):
            raise LabError("give both --server and --client, or one command after --")
        if all(pair) and len(config.nodes) < 2:
            raise LabError("a server and a client take two guests")
        if self.wait_server and self.command:
            raise LabError("--wait-server needs --server")
        for option, given in ("--require-rdma", self.require_rdma), ("--trace", self.trace):
            if given and not config.emulated_nodes:
                raise LabError(f"{option} needs a c2, classic or roce device")
        if self.trace and (self.trace.is_dir() or not self.trace.absolute().parent.is_dir()):
            raise LabError(f"cannot write {self.trace}: --trace takes a file in some directory")
        if self.logs and self.logs.exists() and not self.logs.is_dir():
            raise LabError(f"cannot keep logs in {self.logs}: it is not a directory")


def run(config: Config, job: Job) -> int:
    """Return the command's status; or the client's if it failed, else the server's."""
    job.check(config)
    files = LabFiles(f"exec-{os.getpid()}")
    shutil.rmtree(files.directory, ignore_errors=True)
    for number in _ENDING_SIGNALS:
        signal.signal(number, _end)
    status = 0
    try:
        lifecycle.up(files, config, owned=True)
        if job.user:
            users.add_everywhere(files, job.user)
        with contextlib.closing(_Run(files, job)) as programs:
            with trace.recording(files, job.trace) if job.trace else contextlib.nullcontext():
                status = programs.finish()
            # Programs that hang still do, so their QPs are there to be seen.
            status = _judge(files, config, job, status)
        return status
    except LabError:
        status = 1
        raise
    finally:
        _ignore_signals()
        lifecycle.down(files)
        if status and files.log.exists():
            say(evidence.keep(files, job.logs))
        else:
            shutil.rmtree(files.directory, ignore_errors=True)


class _Run:
    def __init__(self, files: LabFiles, job: Job) -> None:
        self._files = files
        self._job = job
        self._deadline = time.monotonic() + (job.timeout or math.inf)
        self._commands: list[Future[int]] = []

    def close(self) -> None:
        for command in self._commands:
            command.cancel()

    def finish(self) -> int:
        try:
            if self._job.command:
                return self._result(self._start("a", self._job.command, with_input=True))
            return self._converse(str(self._job.server), str(self._job.client))
        except TimeoutError:
            say(f"timed out after {self._job.timeout:g} s")
            return streams.TIMED_OUT

    def _converse(self, server: str, client: str) -> int:
        served = self._start("a", ["sh", "-c", server])
        listening = streams.start(self._files, "a", ["sh", "-c", _AWAIT_ANY_LISTENER], lab=True)
        if not self._wait([served, listening], _LISTEN_SECONDS):
            seconds = f"{_LISTEN_SECONDS:g} s"
            say(f"the server has opened no port in {seconds}; starting the client anyway")
        listening.cancel()
        if served.done() and served.result():
            say(f"the server ended with status {served.result()} before the client began")
            return served.result()
        status = self._result(self._start("b", ["sh", "-c", client], with_input=True))
        if self._job.wait_server and not status:
            if self._wait([served], math.inf if self._job.timeout else _SERVER_HANG_SECONDS):
                return served.result()
            say(f"the server hangs: it has outlasted the client by {_SERVER_HANG_SECONDS:g} s")
            return streams.TIMED_OUT
        # The time limit is not for a server that is to be ended anyway.
        if not concurrent.futures.wait([served], _SERVER_END_SECONDS).done:
            say("the server still runs; ending it")
            return status
        return status or served.result()

    def _start(self, node: str, argv: list[str], with_input: bool = False) -> Future[int]:
        command = streams.start(self._files, node, argv, with_input, user=self._job.user)
        self._commands.append(command)
        return command

    def _result(self, command: Future[int]) -> int:
        self._wait([command], math.inf)
        return command.result()

    def _wait(self, commands: list[Future[int]], seconds: float) -> bool:
        """Return whether one of them has ended. Raise TimeoutError when the job's time is up."""
        left = self._deadline - time.monotonic()
        limit = min(seconds, left)
        done, _ = concurrent.futures.wait(
            commands, None if limit == math.inf else limit, FIRST_COMPLETED
        )
        if not done and left <= seconds:
            raise TimeoutError
        return bool(done)


def _judge(files: LabFiles, config: Config, job: Job, status: int) -> int:
    if not files.is_up():
        return status
    found = findings.collect(files) if status or config.check else []
    hazards = config.check and any(finding.severity == "hazard" for finding in found)
    if status or hazards:
        print(findings.to_text(found), end="", file=sys.stderr, flush=True)
    if hazards and not status:
        say("the programs succeeded, but --check found a hazard; --suppress KIND hides a kind")
        status = 1
    if not status and config.emulated_nodes and not _moved_bytes(files, config):
        say(f"{'error' if job.require_rdma else 'warning'}: no RDMA bytes were moved")
        status = int(job.require_rdma)
    if status:
        evidence.write(files, found)
    return status


def _moved_bytes(files: LabFiles, config: Config) -> bool:
    for node in config.emulated_nodes:
        with contextlib.suppress(LabError):
            counters = adapters.status(files, node.name, _ANSWER_SECONDS)["counters"]
            if counters["tx_bytes"] or counters["rx_bytes"]:
                return True
    return False


def _end(number: int, _: object) -> None:
    _ignore_signals()
    raise SystemExit(128 + number)


def _ignore_signals() -> None:
    """A second Ctrl-C must not cut the cleaning up short."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
