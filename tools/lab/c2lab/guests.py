# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Drives a lab from Python."""

import contextlib
import shlex
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import adapters, faults, findings, lifecycle, trace
from .agent import LAB_FAILURE, Exit, Session
from .config import Config, parse_devices
from .findings import Finding
from .paths import CHECKOUT
from .state import LabFiles
from .steps import LabError

# A string is a shell script, which ends at the first command that fails.
GuestCommand = str | Sequence[object]
Protocol = Literal["rdma", "tcp"]

TIMEOUT_SECONDS = 60


class GuestTimeout(LabError):
    """A command is stuck, so its guest may be too."""


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


class Process:
    """A command in a guest. Closing it kills the command."""

    # Multiplies every timeout, for guests that are slower than usual.
    patience = 1.0

    def __init__(self, files: LabFiles, node: str, command: GuestCommand) -> None:
        argv = ["sh", "-ec", command] if isinstance(command, str) else list(map(str, command))
        self._title = f"{node}: {command if isinstance(command, str) else shlex.join(argv)}"
        self._session = Session(files, node, argv)
        self._changed = threading.Condition()
        self._streams = {"stdout": bytearray(), "stderr": bytearray()}
        self._consumed = 0
        self.status: int | None = None
        threading.Thread(target=self._receive, daemon=True).start()

    def __repr__(self) -> str:
        return f"{self._title}\n{self._text('stdout')[-4000:]}{self._text('stderr')[-4000:]}"

    def write(self, data: bytes) -> None:
        """Empty data ends the input."""
        self._session.write(data)

    def read(self, size: int, timeout: float = TIMEOUT_SECONDS) -> bytes:
        """Return fewer bytes only when the command has ended."""
        stdout = self._streams["stdout"]
        self._await(lambda: len(stdout) >= self._consumed + size, timeout)
        data = bytes(stdout[self._consumed:self._consumed + size])
        self._consumed += len(data)
        return data

    def read_line(self, timeout: float = TIMEOUT_SECONDS) -> str:
        stdout = self._streams["stdout"]
        self._await(lambda: b"\n" in stdout[self._consumed:], timeout)
        if (end := stdout.find(b"\n", self._consumed)) < 0:
            raise LabError(f"ended early, with status {self.status}: {self}")
        return self.read(end + 1 - self._consumed).decode(errors="replace").rstrip("\n")

    def wait(self, timeout: float = TIMEOUT_SECONDS, check: bool = True) -> Result:
        self._await(lambda: False, timeout)
        assert self.status is not None
        if check and self.status:
            raise LabError(f"status {self.status} from {self}")
        return Result(self.status, self._text("stdout"), self._text("stderr"))

    def close(self) -> None:
        self._session.kill()

    def _text(self, stream: str) -> str:
        return self._streams[stream].decode(errors="replace")

    def _await(self, condition: Callable[[], bool], timeout: float) -> None:
        timeout *= self.patience
        with self._changed:
            if not self._changed.wait_for(lambda: self.status is not None or condition(), timeout):
                raise GuestTimeout(f"still waiting after {timeout} s for {self}")

    def _take_output(self, stream: str, data: bytes) -> None:
        with self._changed:
            self._streams[stream] += data
            self._changed.notify_all()

    def _receive(self) -> None:
        lost = Exit(LAB_FAILURE, "the connection to the guest was closed")
        end = self._session.receive(self._take_output) or lost
        with self._changed:
            self._streams["stderr"] += end.error.encode()
            self.status = end.status
            self._changed.notify_all()


class Guest:
    def __init__(self, files: LabFiles, name: str) -> None:
        self.name = name
        self._files = files
        self._processes: list[Process] = []

    def start(self, command: GuestCommand) -> Process:
        self._processes.append(Process(self._files, self.name, command))
        return self._processes[-1]

    def run(
        self, command: GuestCommand, timeout: float = TIMEOUT_SECONDS, check: bool = True
    ) -> Result:
        process = self.start(command)
        process.write(b"")
        return process.wait(timeout, check)

    def serve(self, command: GuestCommand, protocol: Protocol, port: int) -> Process:
        """Start a server and return once it listens."""
        server = self.start(command)
        if self.run(["c2lab-await-listener", protocol, port], check=False).status:
            raise LabError(f"nothing listens on {protocol} port {port} after starting {server}")
        return server

    def fault(
        self,
        kind: str,
        after: int = 0,
        milliseconds: int | None = None,
        percent: float | None = None,
        *,
        seed: int | None = None,
        nth: int | None = None,
        rate: int | str | None = None,
        peers: Sequence[str] = (),
    ) -> None:
        """As 'c2lab fault'."""
        bits = faults.parse_rate(rate) if isinstance(rate, str) else rate
        fault = faults.Fault(kind, after, milliseconds, percent, seed, nth, bits, peers)
        if kind == "plug" and not adapters.is_running(self._files, self.name):
            self.run(["c2lab-slot", "emptied"])
        faults.inject(self._files, self.name, fault)
        if kind in ("unplug", "plug"):
            self.run(["c2lab-slot", "filled" if kind == "plug" else "emptied"])

    def counters(self) -> dict[str, int]:
        """Return the adapter's counters, as in 'c2lab status'."""
        return dict(adapters.status(self._files, self.name)["counters"])

    def kill_all(self) -> None:
        """End the commands that were started through this object."""
        while self._processes:
            self._processes.pop().close()


class Lab:
    def __init__(self, name: str, devices: str, nodes: int = 2, **options: Any) -> None:
        """The options are fields of Config."""
        self.files = LabFiles(name)
        self.config = Config(parse_devices(devices, nodes), str(CHECKOUT), **options)
        self.guests = [Guest(self.files, node.name) for node in self.config.nodes]

    @property
    def a(self) -> Guest:
        return self.guests[0]

    @property
    def b(self) -> Guest:
        if len(self.guests) < 2:
            raise LabError("the lab has no guest b: that takes nodes=2")
        return self.guests[1]

    def up(self, owned: bool = False) -> None:
        """An owned lab ends when this process does."""
        lifecycle.up(self.files, self.config, owned)

    def down(self) -> None:
        lifecycle.down(self.files)

    def findings(self, clear: bool = False) -> list[Finding]:
        """As 'c2lab report'."""
        return findings.collect(self.files, clear)

    def set_checks(self, check: bool = False, shuffle: int | None = None) -> None:
        """Change --check and --shuffle without a boot, for programs that start afterwards."""
        request = {"command": "checks", "check": check, "shuffle": shuffle}
        for node in self.config.emulated_nodes:
            adapters.ask(self.files, node.name, request)

    def trace(self, path: str | Path) -> contextlib.AbstractContextManager[None]:
        """As 'c2lab trace', for the length of a with statement."""
        return trace.recording(self.files, Path(path))

    @contextlib.contextmanager
    def running(self) -> Iterator["Lab"]:
        try:
            self.up(owned=True)
            yield self
        finally:
            self.down()


def converse(server: Process, caller: Guest, command: GuestCommand, timeout: float) -> Result:
    """Run a client to its end, and its server too. A failure shows the output of both."""
    try:
        result = caller.run(command, timeout)
    except LabError as error:
        raise type(error)(f"{error}\nand from {server}") from None
    server.wait(timeout)
    return result
