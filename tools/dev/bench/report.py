# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Holds the figures against the targets."""

import statistics
from dataclasses import dataclass

from .measures import IDLE_QPS, KIB, MIB

# By subject, then by the figure's name: one value to a round.
Samples = dict[str, dict[str, list[float]]]

C2, PLAIN_PRIORITY, HOST = "c2", "c2 --keep-priority", "host TCP"
PEERS = ("siw", "rxe")
_VERBS = ("send", "write", "read")


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    lower_is_better: bool = False
    # For c2's figure over the best of `against`, or for the figure itself if that is empty.
    target: float | None = None
    against: tuple[str, ...] = PEERS

    def score(self, samples: Samples) -> float | None:
        figures = medians(samples, self.key)
        others = [figures[name] for name in self.against if name in figures]
        if C2 not in figures or (self.against and not others):
            return None
        return figures[C2] / (min if self.lower_is_better else max)(others or [1.0])

    def is_met(self, samples: Samples) -> bool:
        score = self.score(samples)
        if self.target is None or score is None:
            return self.target is None
        return score <= self.target if self.lower_is_better else score >= self.target


ROWS = (
    *(Row(f"{v}_latency_64", f"{v.title()} latency, 64 B, median µs", True, 0.2) for v in _VERBS),
    *(Row(f"{v}_p99_64", f"{v.title()} latency, 64 B, p99 µs", True, 0.25) for v in _VERBS),
    *(Row(f"{v}_bandwidth_{64 * KIB}", f"{v.title()}, 64 KiB, MiB/s", False, 25) for v in _VERBS),
    Row(f"write_bandwidth_{MIB}", "Write, 1 MiB, MiB/s", False, 0.6, (HOST,)),
    Row("write_rate_64", "Writes of 64 B, thousands a second", False, 50),
    Row("cpu", "Host CPU seconds per GiB", True),
    Row("nvme_random", "NVMe-oF, 4 KiB random reads a second", False, 2),
    Row("nvme_sequential", "NVMe-oF, 1 MiB sequential reads, MiB/s", False, 8),
    Row("connections", "Connections a second", False, 1),
    Row("guest_tcp", "Guest TCP, MiB/s (peers: virtio-net)", False, 0.5),
    Row("many_qps", "Bandwidth of 1,024 QPs, % of one's", False, 70, ()),
    Row("fairness", "The slowest of 1,024 QPs, % of the mean", False, 25, ()),
    Row("idle_qps", f"Latency beside {IDLE_QPS:,} idle QPs, % of alone", True, 120, ()),
    Row("memory", "Emulator memory, MiB", True, 64, ()),
    Row("memory_loaded", "The same with those QPs", True, 64 + IDLE_QPS * 64 / KIB, ()),
    Row("idle", "Idle adapter, % of a core", True, 1, ()),
)


def medians(samples: Samples, key: str) -> dict[str, float]:
    return {name: statistics.median(each[key]) for name, each in samples.items() if key in each}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cell(values: list[float]) -> str:
    if len(values) < 2:
        return "".join(map(_number, values))
    return f"{_number(statistics.median(values))} ({_number(min(values))}–{_number(max(values))})"


def table(samples: Samples) -> str:
    lines = [
        f"| | {' | '.join(samples)} | Ratio | Target |",
        "|---|" + "--:|" * (len(samples) + 1) + "---|",
    ]
    for row in ROWS:
        score = row.score(samples)
        target = ""
        if row.target is not None:
            verdict = "met" if row.is_met(samples) else "no figure" if score is None else "missed"
            target = f"{'≤' if row.lower_is_better else '≥'} {row.target:g}: {verdict}"
        cells = [_cell(each.get(row.key, [])) for each in samples.values()]
        ratio = _number(score) if score is not None and row.against else ""
        lines.append(f"| {row.title} | {' | '.join(cells)} | {ratio} | {target} |")
    return "\n".join(lines)
