# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""'make bench': c2 beside siw, rxe and the host's TCP, in one run. It fails if c2 misses a goal."""

import json
import os
import re
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from . import workloads
from .guests import Lab
from .steps import LabError, output, run_main, say

Figures = dict[str, float]

_ROUNDS = 3
_IDLE_SECONDS = 5
IDLE = "Idle adapter, % of a core"
_HOST = "host TCP"
_SOFTWARE = ("siw", "rxe")


@dataclass(frozen=True)
class Measure:
    title: str
    program: str
    size: int
    # Of a row of perftest's report.
    column: int
    scale: float = 1

    @property
    def is_latency(self) -> bool:
        return self.program.endswith("_lat")


LATENCY = Measure("Send latency, 64 B, median µs", "ib_send_lat", 64, 3)
BANDWIDTH = Measure("Write bandwidth, 64 KiB, MiB/s", "ib_write_bw", 65536, 2)
_MEASURES = (
    LATENCY,
    Measure("Read latency, 64 B, median µs", "ib_read_lat", 64, 3),
    BANDWIDTH,
    Measure("Read bandwidth, 64 KiB, MiB/s", "ib_read_bw", 65536, 2),
    Measure("Writes of 64 B, thousands a second", "ib_write_bw", 64, 3, scale=1000),
)

# Both run in a network namespace of their own.
_HOST_TCP = """
ip link set lo up mtu 9000
$1 >/dev/null &
trap 'kill $!' EXIT
for _ in $(seq 50); do [ -n "$(ss -Hltn)" ] || sleep 0.1; done
$2
"""


def _measure(lab: Lab, measure: Measure, options: list[str]) -> float:
    def once(iterations: int) -> list[float]:
        command = [measure.program, "-R", "-s", measure.size, "-n", iterations, *options]
        report = workloads.perftest(lab.a, lab.b, command).stdout
        return workloads.perftest_rows(report)[measure.size]

    if measure.is_latency:
        iterations = 1000
    else:
        # About a second's worth, from the message rate of a short trial.
        iterations = max(500, int(once(500)[3] * 1e6))
    return statistics.median(once(iterations)[measure.column] for _ in range(_ROUNDS))


def _best(lab: Lab, measure: Measure) -> float:
    """Polling starves a software device of its one CPU, so each device may use events instead."""
    figures = [_measure(lab, measure, [])]
    if "write" not in measure.program:
        figures.append(_measure(lab, measure, ["-e"]))
    return measure.scale * (min(figures) if measure.is_latency else max(figures))


def cpu_seconds(pid: int) -> float:
    """Return the time that all of a process's threads have run."""
    threads = Path(f"/proc/{pid}/task").glob("*/stat")
    fields = [thread.read_text().rpartition(")")[2].split() for thread in threads]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def _idle_percent(lab: Lab) -> float:
    status = lab.files.read_status()
    if not status or not (pid := status["guests"]["a"]["emulator_pid"]):
        raise LabError(f"c2emu has ended: see {lab.files.emulator_log('a')}")
    before = cpu_seconds(pid)
    time.sleep(_IDLE_SECONDS)
    return 100 * (cpu_seconds(pid) - before) / _IDLE_SECONDS


def _device_figures(device: str) -> Figures:
    figures = {}
    with Lab("bench", device).running() as lab:
        for measure in _MEASURES:
            figures[measure.title] = _best(lab, measure)
            say(f"{device}: {measure.title}: {figures[measure.title]:.1f}")
        if lab.config.devices[0].emulated:
            figures[IDLE] = _idle_percent(lab)
    return figures


def _host_figures() -> Figures:
    def run(server: str, client: str) -> str:
        return output(["unshare", "--net", "sh", "-ec", _HOST_TCP, "sh", server, client])

    def latency() -> float:
        report = run(
            "sockperf server --tcp -i 127.0.0.1", "sockperf ping-pong --tcp -i 127.0.0.1 -m 64 -t 1"
        )
        if not (median := re.search(r"percentile 50\.000 = *([\d.]+)", report)):
            raise LabError(f"sockperf reported no median:\n{report}")
        return float(median[1])

    def bandwidth() -> float:
        report = json.loads(run("iperf3 -s", "iperf3 -c 127.0.0.1 -l 64K -t 1 --json"))
        return float(report["end"]["sum_received"]["bits_per_second"]) / 8 / 2**20

    return {
        LATENCY.title: statistics.median(latency() for _ in range(_ROUNDS)),
        BANDWIDTH.title: statistics.median(bandwidth() for _ in range(_ROUNDS)),
    }


def table(results: dict[str, Figures]) -> str:
    lines = [f"| | {' | '.join(results)} |", "|---|" + "--:|" * len(results)]
    for title in (*(measure.title for measure in _MEASURES), IDLE):
        cells = [f"{each[title]:,.1f}" if title in each else "" for each in results.values()]
        lines.append(f"| {title} | {' | '.join(cells)} |")
    return "\n".join(lines)


def goals(results: dict[str, Figures]) -> dict[str, bool]:
    c2 = results["c2"]
    latency = c2[LATENCY.title] / min(results[name][LATENCY.title] for name in _SOFTWARE)
    bandwidth = c2[BANDWIDTH.title] / max(results[name][BANDWIDTH.title] for name in _SOFTWARE)
    return {
        f"send latency is {latency:.2f} of the better of siw and rxe (at most 0.5)": latency <= 0.5,
        f"write bandwidth is {bandwidth:.1f} times theirs (at least 10)": bandwidth >= 10,
        f"an idle adapter uses {c2[IDLE]:.1f}% of a core (under 1%)": c2[IDLE] < 1,
    }


def main() -> int:
    results = {device: _device_figures(device) for device in ("c2", "classic", *_SOFTWARE)}
    results[_HOST] = _host_figures()
    processor = subprocess.getoutput("lscpu | sed -n 's/^Model name: *//p'")
    print(f"\n{os.cpu_count()} cores of {processor}; median of {_ROUNDS} runs\n")
    print(table(results), end="\n\n")
    outcome = goals(results)
    for goal, met in outcome.items():
        print(f"{'met' if met else 'MISSED'}: {goal}")
    return 0 if all(outcome.values()) else 1


if __name__ == "__main__":
    run_main(main)
