# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A lab under measurement, and what the host can tell about its processes."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from c2lab import kernel
from c2lab.lab import Lab
from c2lab.steps import LabError

from .. import release

C2, ROCE, SIW, RXE, HOST = "c2", "roce", "siw", "rxe", "host TCP"
# The last release's emulator and provider, whose only port is iWARP.
RELEASE = "release"
PORTS, PEERS = (C2, ROCE), (SIW, RXE)
PLAIN_PORTS = tuple(f"{port} --keep-priority" for port in PORTS)


def column_of(subject: str) -> str:
    """A subject's name is its device, and then any options for c2emu."""
    return subject.split()[0]


@dataclass(frozen=True)
class Setting:
    # Whether each guest has its own share of the host's CPUs.
    pinned: bool = True
    # Whether perftest sleeps on completion events instead of polling.
    events: bool = False


class Subject:
    def __init__(self, name: str) -> None:
        device, *options = name.split()
        self.name = name
        lab_name = f"bench-{device}-plain" if options else f"bench-{device}"
        emulators = {}
        if device == RELEASE:
            release.ensure_built(kernel.DEFAULT)
            device, emulators = C2, dict.fromkeys("ab", str(release.PROGRAMS / "c2emu"))
        self.lab = Lab(
            name=lab_name, device=device, strict=True, emulator_options=options, emulators=emulators
        )
        self.speaks_roce = self.lab.config.devices[0].speaks_roce
        self.emulated = self.lab.config.devices[0].emulated
        self.setting = Setting()

    def up(self) -> None:
        self.lab.up()
        if self.name == RELEASE:
            for guest in self.lab.guests:
                guest.run(f"echo driver {release.PROVIDER_STEM} >/etc/libibverbs.d/c2.driver")

    def apply(self, setting: Setting) -> None:
        self.setting = setting
        allowed = os.sched_getaffinity(0)
        for node in self.lab.config.nodes:
            cpus = self.lab.config.host_cpus(node, allowed) if setting.pinned else allowed
            for pid in self._pids(node.name):
                for thread in os.listdir(f"/proc/{pid}/task"):
                    with contextlib.suppress(ProcessLookupError):
                        os.sched_setaffinity(int(thread), cpus)

    def cpu_seconds(self) -> float:
        """Of both guests and both adapters."""
        return sum(_cpu_seconds(pid) for guest in self.lab.guests for pid in self._pids(guest.name))

    def emulator_cpu_seconds(self) -> float:
        return _cpu_seconds(self._pids("a")[1])

    def emulator_kib(self) -> int:
        """Resident memory, but for shared memory, which is the guest's RAM and the adapter's."""
        status = Path(f"/proc/{self._pids('a')[1]}/status").read_text()
        return sum(map(int, re.findall(r"Rss(?:Anon|File):\s*(\d+)", status)))

    def _pids(self, node: str) -> list[int]:
        status = self.lab.files.read_status()
        guest = status["guests"][node] if status else None
        pids = [pid for pid in (guest["qemu_pid"], guest["emulator_pid"]) if pid] if guest else []
        if len(pids) < 1 + self.emulated:
            raise LabError(f"guest {node} has ended: see the logs in {self.lab.files.directory}")
        return pids


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = map(int, fields[11:13])
    return (user + system) / os.sysconf("SC_CLK_TCK")
