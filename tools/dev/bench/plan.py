# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Which measures there are, which figures each gives, and on which subjects it runs."""

import dataclasses
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from . import measures
from .measures import KIB, PLOT_SIZES, Figures
from .subject import C2, PEERS, PLAIN_PORTS, PORTS, RELEASE, ROCE, RXE, Setting, Subject, column_of

_PINNING = (Setting(), Setting(pinned=False))
_ALL_SETTINGS = (*_PINNING, Setting(events=True), Setting(pinned=False, events=True))


@dataclass(frozen=True)
class Measure:
    run: Callable[[Subject], Figures]
    # The names of its figures, each of which is recorded after the prefix.
    figures: tuple[str, ...]
    subjects: tuple[str, ...] = (*PORTS, RELEASE, *PEERS)
    prefix: str = ""

    @property
    def keys(self) -> set[str]:
        return {self.prefix + name for name in self.figures}


@dataclass(frozen=True)
class Group:
    """Measures that suit the same setting of a peer. The first figure of the first chooses it."""

    name: str
    measures: list[Measure]
    settings: tuple[Setting, ...] = _PINNING
    lower_is_better: bool = False


def _latency(verb: str, size: int = 64, *options: object) -> Measure:
    figures = f"{verb}_latency_{size}", f"{verb}_p99_{size}"
    return Measure(partial(measures.latency, verb, size, options), figures)


def _bandwidth(verb: str, size: int = 64 * KIB) -> Measure:
    figures = f"{verb}_bandwidth_{size}", f"{verb}_rate_{size}"
    return Measure(partial(measures.bandwidth, verb, size), figures)


def _variant(prefix: str, measure: Measure, subjects: tuple[str, ...]) -> Measure:
    return dataclasses.replace(measure, subjects=subjects, prefix=prefix)


def _checked(measure: Measure) -> Measure:
    return Measure(partial(measures.with_check, measure.run), measure.figures, PORTS, "checked_")


def _all_groups() -> list[Group]:
    sends = [
        *(_latency("send", size) for size in PLOT_SIZES),
        _variant("plain_", _latency("send"), PLAIN_PORTS),
        _variant("gid_", _latency("send", 64, "-x", 1), (C2,)),
        _variant("event_", _latency("send", 64, "-e"), PORTS),
        _checked(_latency("send")),
    ]
    write = _bandwidth("write")
    writes = [
        write,
        _checked(write),
        Measure(partial(measures.at_mtu_1500, write.run), write.figures, (ROCE,), "mtu_"),
        Measure(partial(measures.with_loss, write.run), write.figures, (ROCE,), "loss_"),
        *(_bandwidth("write", size) for size in PLOT_SIZES if size != 64 * KIB),
        Measure(measures.cpu_cost, ("cpu",)),
    ]
    kernel = [
        Measure(measures.guest_tcp, ("guest_tcp",)),
        Measure(measures.nvme, ("nvme_random", "nvme_sequential")),
        Measure(measures.connections, ("connections",)),
        Measure(measures.mapped_connections, ("connections",), (C2,), "mapped_"),
    ]
    ucx = [
        Measure(measures.ucx_latency, ("ucx_latency",), (ROCE, RXE)),
        Measure(measures.ucx_bandwidth, ("ucx_bandwidth",), (ROCE, RXE)),
    ]
    alone = [
        Measure(measures.registration, ("register", "register_tenth"), (*PORTS, RXE)),
        Measure(measures.qp_creation, ("create", "create_tenth"), (*PORTS, RXE)),
        Measure(measures.idle, ("idle",), PORTS),
        Measure(measures.idle_qps, ("idle_qps", "memory", "memory_loaded"), PORTS),
        Measure(measures.many_qps, ("many_qps",), PORTS),
        Measure(measures.fairness, ("fairness",), PORTS),
    ]
    return [
        Group("send latency", sends, _ALL_SETTINGS, lower_is_better=True),
        Group("write latency", [_latency("write")], lower_is_better=True),
        Group("read latency", [_latency("read")], _ALL_SETTINGS, lower_is_better=True),
        Group("write bandwidth", writes),
        Group("read bandwidth", [_bandwidth("read")], _ALL_SETTINGS),
        Group("send bandwidth", [_bandwidth("send")], _ALL_SETTINGS),
        Group("kernel", kernel),
        Group("UCX", ucx, lower_is_better=True),
        Group("one guest", alone, (Setting(),)),
    ]


def groups(wanted: Collection[tuple[str, str]]) -> list[Group]:
    """Return no more than it takes to get these figures, each given as its column and its key."""

    def narrowed(measure: Measure) -> Measure:
        columns = {column for column, key in wanted if key in measure.keys}
        subjects = tuple(name for name in measure.subjects if column_of(name) in columns)
        return dataclasses.replace(measure, subjects=subjects)

    chosen = []
    for group in _all_groups():
        if needed := [each for each in map(narrowed, group.measures) if each.subjects]:
            chosen.append(dataclasses.replace(group, measures=needed))
    return chosen
