# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A c2link channel beside perftest, on the same device. It fails if the channel misses a goal."""

import argparse
import statistics
from collections.abc import Callable

from c2lab import build
from c2lab.guests import converse
from c2lab.lab import Lab
from c2lab.steps import run_main, say
from dev import workloads

_PEER = build.PROGRAMS / "c2link_peer"
# A shared host changes pace by half from one run to the next, so the medians need many.
_ROUNDS = 7
_PINGS = 2000
_MIB = 2**20
_MESSAGES = 2001
_SPIN_MICROSECONDS = 10_000


def _perftest(lab: Lab, program: str, size: int, count: int, column: int, spin: bool) -> float:
    # With events, ib_send_bw must never lack a credit (quirks.md).
    events = ["-e", "-r", count] if program == "ib_send_bw" else ["-e"]
    command = [program, "-R", "-s", size, "-n", count, *([] if spin else events)]
    return workloads.perftest_rows(workloads.perftest(lab.a, lab.b, command).stdout)[size][column]


def _channel(lab: Lab, mode: str, size: int, count: int, spin: bool) -> float:
    port = workloads.unused_port()
    shared = ["a", port, size, _SPIN_MICROSECONDS if spin else 0]
    server = lab.a.serve([_PEER, "serve", *shared], "rdma", port)
    return float(converse(server, lab.b, [_PEER, mode, *shared, count], timeout=120).stdout)


def figures(lab: Lab, spin: bool) -> dict[str, float]:
    """The runs take turns, so that a change in the host's load touches all alike."""
    runs: dict[str, Callable[[], float]] = {
        "ib_send_lat": lambda: _perftest(lab, "ib_send_lat", 64, _PINGS, 3, spin),
        "latency": lambda: _channel(lab, "latency", 64, _PINGS, spin),
        "ib_send_bw": lambda: _perftest(lab, "ib_send_bw", _MIB, _MESSAGES, 2, spin),
        "in-place": lambda: _channel(lab, "in-place", _MIB, _MESSAGES, spin),
        "copied": lambda: _channel(lab, "copied", _MIB, _MESSAGES // 2, spin),
    }
    rounds = [{name: run() for name, run in runs.items()} for _ in range(_ROUNDS)]
    for name in runs:
        say(f"{name}: {' '.join(f'{each[name]:.1f}' for each in rounds)}")
    return {name: statistics.median(each[name] for each in rounds) for name in runs}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="c2")
    device = parser.parse_args().device
    build.user_space()
    with Lab(name="bench", device=device, strict=True) as lab:
        columns = [figures(lab, spin=True), figures(lab, spin=False)]
    titles = {
        "ib_send_lat": "ib_send_lat, 64 B, µs",
        "latency": "Channel, 64 B, µs",
        "ib_send_bw": "ib_send_bw, 1 MiB, MiB/s",
        "in-place": "Channel, 1 MiB in place, MiB/s",
        "copied": "Channel, 1 MiB copied, MiB/s",
    }
    print(f"\n| {device}, median of {_ROUNDS} runs | Polling | Events |\n|---|--:|--:|")
    for name, title in titles.items():
        print(f"| {title} | {' | '.join(f'{each[name]:,.1f}' for each in columns)} |")

    def ratio(ours: str, theirs: str, best: Callable[[list[float]], float]) -> float:
        return best([each[ours] for each in columns]) / best([each[theirs] for each in columns])

    latency = ratio("latency", "ib_send_lat", min)
    in_place, copied = (ratio(mode, "ib_send_bw", max) for mode in ("in-place", "copied"))
    goals = {
        f"a channel's latency is {latency:.2f} times perftest's (at most 1.3)": latency <= 1.3,
        f"in place, its bandwidth is {in_place:.0%} of perftest's (at least 85%)": in_place >= 0.85,
        f"copied, it is {copied:.0%} (at least 40%)": copied >= 0.4,
    }
    print()
    for goal, met in goals.items():
        print(f"{'met' if met else 'MISSED'}: {goal}")
    return 0 if all(goals.values()) else 1


if __name__ == "__main__":
    run_main(main)
