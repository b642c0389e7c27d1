# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What a lab consists of: its guests, their devices and their addresses."""

import dataclasses
import enum
import json
import re
from dataclasses import dataclass
from typing import Self

from .steps import LabError

NODES = ("a", "b")
BRIDGE = "br0"
MTU = 9000

_MIN_MEMORY_MIB = 256


class Device(enum.StrEnum):
    C2 = "c2"
    CLASSIC = "classic"
    SIW = "siw"
    RXE = "rxe"

    @property
    def emulated(self) -> bool:
        """Whether c2emu provides it; the others are software on virtio-net."""
        return self in (Device.C2, Device.CLASSIC)


@dataclass(frozen=True)
class Node:
    name: str
    number: int
    device: Device

    @property
    def mac(self) -> str:
        return f"02:c2:00:00:00:{self.number:02x}"

    @property
    def rdma_address(self) -> str:
        return f"192.0.2.{self.number}"

    @property
    def ipv6_address(self) -> str:
        return f"fd00:c2::{self.number}"


@dataclass(frozen=True)
class Config:
    devices: list[Device]
    cpus: int
    memory_mib: int
    directory: str
    emulator_options: list[str]

    @property
    def nodes(self) -> list[Node]:
        return [Node(NODES[i], i + 1, device) for i, device in enumerate(self.devices)]

    def tcp_address(self, node: Node) -> str:
        """A classic adapter keeps its RDMA address from TCP, which then needs a second subnet."""
        if Device.CLASSIC in self.devices:
            return f"198.51.100.{node.number}"
        return node.rdma_address

    def host_cpus(self, node: Node, allowed: set[int]) -> list[int]:
        """Return a guest's own share of the host's CPUs, or all if a share would be too small."""
        cpus = sorted(allowed)
        share = len(cpus) // len(NODES)
        return cpus[(node.number - 1) * share:node.number * share] if share >= self.cpus else cpus

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"devices": [Device(name) for name in fields["devices"]]})


def parse_devices(text: str) -> list[Device]:
    names = text.split(",")
    for name in names:
        if name not in list(Device):
            raise LabError(f"unknown device '{name}': choose from {', '.join(Device)}")
    if len(names) == 1:
        names *= len(NODES)
    if len(names) != len(NODES):
        raise LabError(f"{len(names)} devices for {len(NODES)} guests: name one, or one for each")
    if Device.RXE in names and len(set(names)) > 1:
        raise LabError("rxe speaks RoCE and the other devices iWARP, so it pairs only with itself")
    return [Device(name) for name in names]


def parse_memory(text: str) -> int:
    """Return a size such as 512M or 2G in MiB, which is also the default unit."""
    match = re.fullmatch(r"([0-9]+)(?:([MG])(?:i?B)?)?", text, re.IGNORECASE)
    if not match:
        raise LabError(f"bad memory size '{text}': write it like 512M or 2G")
    mib = int(match[1]) * (1024 if match[2] in ("G", "g") else 1)
    if mib < _MIN_MEMORY_MIB:
        raise LabError(f"memory size '{text}' is too small: a guest needs {_MIN_MEMORY_MIB}M")
    return mib
