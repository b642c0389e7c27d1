# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Holds the figures against the targets."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .measures import CREATED_QPS, IDLE_QPS, KIB, MIB, REGISTERED_MIB
from .subject import C2, HOST, PEERS, PORTS, RELEASE, ROCE, RXE

# By column, then by the figure's key: one value to a round.
Samples = dict[str, dict[str, list[float]]]

COLUMNS = (*PORTS, RELEASE, *PEERS, HOST)
# In Row.against, it stands for the port that is being judged.
_OWN = "own"


@dataclass(frozen=True)
class Row:
    # As in 'make bench ROWS=NAME'. Rows that belong together share one.
    name: str
    key: str
    title: str
    # For a port's figure over the best of `against`, or for the figure itself if that is empty.
    at_most: float | None = None
    at_least: float | None = None
    against: tuple[str, ...] = PEERS
    # The key of the figures in `against`, if it is not the row's.
    base: str = ""
    ports: tuple[str, ...] = PORTS

    def needs(self) -> set[tuple[str, str]]:
        """Return the column and the key of each figure that it takes."""
        others = {(name, self.base or self.key) for port in self.ports for name in self._for(port)}
        return others | {(port, self.key) for port in self.ports}

    def score(self, samples: Samples, port: str) -> float | None:
        figures, bases = medians(samples, self.key), medians(samples, self.base or self.key)
        others = [bases[name] for name in self._for(port) if name in bases]
        if port not in figures or (self.against and not others):
            return None
        return figures[port] / (min if self.at_least is None else max)(others or [1.0])

    def missed_by(self, samples: Samples) -> list[str]:
        return [port for port in self.ports if not self._allows(self.score(samples, port))]

    def _for(self, port: str) -> list[str]:
        return [port if name == _OWN else name for name in self.against]

    def _allows(self, score: float | None) -> bool:
        if score is None:
            return False
        return score >= (self.at_least or 0) and (self.at_most is None or score <= self.at_most)


def _latency_rows(verb: str, median: float) -> list[Row]:
    name, title = f"{verb}-latency", f"{verb.title()} latency, 64 B"
    return [
        Row(name, f"{verb}_latency_64", f"{title}, median µs", at_most=median),
        Row(name, f"{verb}_p99_64", f"{title}, p99 µs", at_most=1 / 4),
    ]


def _bandwidth_rows(verb: str) -> list[Row]:
    name, key = f"{verb}-bandwidth", f"{verb}_bandwidth_{64 * KIB}"
    return [
        Row(name, key, f"{verb.title()}, 64 KiB, MiB/s", at_least=50),
        Row(name, key, "The same, against iWARP", at_least=0.7, against=(C2,), ports=(ROCE,)),
    ]


def _scaling_rows(key: str, title: str) -> list[Row]:
    tenth = "The same, against a tenth of that work"
    return [
        Row(key, key, f"{title}, ms", at_most=1, against=(RXE,)),
        Row(key, key, tenth, at_most=12, against=(_OWN,), base=f"{key}_tenth"),
    ]


_SEND, _WRITE = "send_latency_64", f"write_bandwidth_{64 * KIB}"

ROWS = (
    *_latency_rows("send", 1 / 12),
    Row("send-latency", _SEND, "The median, against rxe", at_most=1 / 8, against=(RXE,),
        ports=(ROCE,)),
    Row("gid", f"gid_{_SEND}", "The median by GID, against rdma_cm", at_most=1.1,
        against=(_OWN,), base=_SEND, ports=(C2,)),
    Row("release", _SEND, "The median, against the release", at_most=1.03, against=(RELEASE,)),
    Row("events", f"event_{_SEND}", "The median with events, against the release's polling",
        at_most=2.5, against=(RELEASE,), base=_SEND),
    Row("priority", "plain_send_p99_64", "The p99 with `--keep-priority`", at_most=1 / 4,
        base="send_p99_64"),
    Row("check", f"checked_{_SEND}", "The median with `--check`, against the release", at_most=2,
        against=(RELEASE,), base=_SEND),
    Row("check", f"checked_{_SEND}", "The same, against without", against=(_OWN,), base=_SEND),
    *_latency_rows("write", 1 / 5),
    *_latency_rows("read", 1 / 5),
    *_bandwidth_rows("send"),
    *_bandwidth_rows("read"),
    *_bandwidth_rows("write"),
    Row("release", _WRITE, "The same, against the release", at_least=0.97, against=(RELEASE,),
        ports=(C2,)),
    Row("check", f"checked_{_WRITE}", "The same with `--check`, against without", at_least=0.5,
        against=(_OWN,), base=_WRITE),
    Row("mtu", f"mtu_{_WRITE}", "The same at MTU 1500, against 9000", at_least=0.5,
        against=(_OWN,), base=_WRITE, ports=(ROCE,)),
    Row("loss", f"loss_{_WRITE}", "The same with 1% loss, against none", at_least=0.25,
        against=(_OWN,), base=_WRITE, ports=(ROCE,)),
    Row("large", f"write_bandwidth_{MIB}", "Write, 1 MiB, MiB/s", at_least=0.6, against=(HOST,)),
    Row("rate", "write_rate_64", "Writes of 64 B, thousands a second", at_least=200),
    Row("cpu", "cpu", "Host CPU seconds per GiB"),
    Row("nvme", "nvme_random", "NVMe-oF, 4 KiB random reads a second", at_least=4),
    Row("nvme", "nvme_sequential", "NVMe-oF, 1 MiB sequential reads, MiB/s", at_least=8),
    Row("connections", "connections", "Connections a second", at_least=2),
    Row("iwpmd", "mapped_connections", "The same with iwpmd", at_least=1, base="connections",
        ports=(C2,)),
    Row("tcp", "guest_tcp", "Guest TCP, MiB/s (peers: virtio-net)", at_least=1),
    Row("ucx", "ucx_latency", "UCX tag latency, 8 B, µs", at_most=1 / 5, against=(RXE,),
        ports=(ROCE,)),
    Row("ucx", "ucx_bandwidth", "UCX tag bandwidth, 1 MiB, MiB/s", at_least=20, against=(RXE,),
        ports=(ROCE,)),
    *_scaling_rows("register", f"Registering {REGISTERED_MIB} MiB"),
    *_scaling_rows("create", f"Creating {CREATED_QPS:,} QPs"),
    Row("many-qps", "many_qps", "Bandwidth of 1,024 QPs, % of one's", at_least=70, against=()),
    Row("fairness", "fairness", "The slowest of 1,024 QPs, % of the mean", at_least=25, against=()),
    Row("idle-qps", "idle_qps", f"Latency beside {IDLE_QPS:,} idle QPs, % of alone", at_most=120,
        against=()),
    Row("memory", "memory", "Emulator memory, MiB", at_most=64, against=()),
    Row("memory", "memory_loaded", "The same with those QPs", at_most=64 + IDLE_QPS * 64 / KIB,
        against=()),
    Row("idle", "idle", "Idle adapter, % of a core", at_most=1, against=()),
)


def medians(samples: Samples, key: str) -> dict[str, float]:
    return {name: statistics.median(each[key]) for name, each in samples.items() if key in each}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cell(values: list[float]) -> str:
    if len(values) < 2:
        return "".join(map(_number, values))
    return f"{_number(statistics.median(values))} ({_number(min(values))}–{_number(max(values))})"


def _line(row: Row, samples: Samples) -> str:
    shown = dict(row.needs()) | dict.fromkeys(row.ports, row.key)
    cells = [_cell(samples[name].get(shown.get(name, ""), [])) for name in COLUMNS]
    scores = [row.score(samples, port) for port in row.ports if row.against]
    ratios = "; ".join("no figure" if score is None else _number(score) for score in scores)
    missed = row.missed_by(samples)
    verdict = f"missed by {' and '.join(missed)}" if missed else "met"
    bounds = ("≤", row.at_most), ("≥", row.at_least)
    target = "".join(f"{sign} {bound:.3g}: {verdict}" for sign, bound in bounds if bound)
    return f"| {row.name} | {row.title} | {' | '.join(cells)} | {ratios} | {target} |"


def table(rows: Sequence[Row], samples: Samples) -> str:
    return "\n".join([
        f"| Row | | {' | '.join(COLUMNS)} | Ratio | Target |",
        "|---|---|" + "--:|" * (len(COLUMNS) + 1) + "---|",
        *(_line(row, samples) for row in rows),
    ])
