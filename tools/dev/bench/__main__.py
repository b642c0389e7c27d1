# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""c2 beside siw, rxe and the host's TCP, in one run. It fails if c2 misses a target."""

import argparse
import contextlib
import dataclasses
import functools
import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from c2lab import build
from c2lab.lab import Lab
from c2lab.paths import BUILD, CHECKOUT
from c2lab.steps import LabError, run_main, say

from . import measures, plan, plot, report
from .measures import Figures
from .plan import Group, Measure
from .report import Row
from .subject import HOST, PORTS, Setting, Subject, column_of

_RESULTS = BUILD / "bench"
_PEER_ATTEMPTS = 2
# The name of the rows that tests/c2link/bench.py measures.
_C2LINK = "c2link"


class Run:
    def __init__(self, wanted: set[tuple[str, str]]) -> None:
        self._groups = plan.groups(wanted)
        self._with_host = any(column == HOST for column, _ in wanted)
        self._unable: set[tuple[str, Measure]] = set()
        names = (name for g in self._groups for each in g.measures for name in each.subjects)
        self.subjects = {name: Subject(name) for name in names}
        self.settings: dict[str, dict[str, Setting]] = {name: {} for name in self.subjects}
        self.samples: report.Samples = {name: {} for name in report.COLUMNS}

    def tune(self) -> None:
        """Each peer gets its best setting; c2 runs as the lab starts it."""
        for name, subject in self.subjects.items():
            for group in self._groups:
                trial = next((each for each in group.measures if name in each.subjects), None)
                if trial and not subject.emulated and len(group.settings) > 1:
                    merit = functools.partial(self._try, subject, group, trial)
                    self.settings[name][group.name] = max(group.settings, key=merit)

    def round(self) -> None:
        for group in self._groups:
            for measure in group.measures:
                for name in measure.subjects:
                    setting = self.settings[name].get(group.name, Setting())
                    figures = self._measure(self.subjects[name], measure, setting)
                    self._record(column_of(name), figures, measure.prefix)
        if self._with_host:
            self._record(HOST, measures.host_tcp())

    def _try(self, subject: Subject, group: Group, trial: Measure, setting: Setting) -> float:
        figures = self._measure(subject, trial, setting)
        self._unable.clear()
        say(f"  {subject.name}, {group.name}, {setting}: {_brief(figures)}")
        if not figures:
            return 0
        figure = figures[trial.figures[0]]
        return 1 / figure if group.lower_is_better else figure

    def _measure(self, subject: Subject, measure: Measure, setting: Setting) -> Figures:
        if (subject.name, measure) in self._unable:
            return {}
        subject.apply(setting)
        # On the peers, perftest now and then hangs or loses a race while it connects.
        for _ in range(1 if subject.emulated else _PEER_ATTEMPTS):
            try:
                return measure.run(subject)
            except LabError as error:
                say(f"{subject.name} gave no figure: {error}")
            finally:
                for guest in subject.lab.guests:
                    guest.kill_all()
        self._unable.add((subject.name, measure))
        return {}

    def _record(self, column: str, figures: Figures, prefix: str = "") -> None:
        say(f"  {column}: {_brief(figures, prefix)}")
        for name, value in figures.items():
            self.samples[column].setdefault(prefix + name, []).append(value)


def _brief(figures: Figures, prefix: str = "") -> str:
    return ", ".join(f"{prefix}{name} {value:.1f}" for name, value in figures.items())


def _machine(lab: Lab) -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    status = lab.files.read_status()
    accelerator = status["accelerator"].upper() if status else "unknown accelerator"
    return f"{len(os.sched_getaffinity(0))} cores of {model}, {accelerator}"


def _save(run: Run, rows: Sequence[Row], machine: str) -> None:
    _RESULTS.mkdir(exist_ok=True)
    results = {"machine": machine, "settings": run.settings, "samples": run.samples}
    (_RESULTS / "results.json").write_text(json.dumps(results, default=dataclasses.asdict))
    (_RESULTS / "table.md").write_text(f"{machine}\n\n{report.table(rows, run.samples)}\n")


def _measure_rows(rows: Sequence[Row], rounds: int, with_plot: bool) -> bool:
    """Return whether each target was met."""
    run = Run(set().union(*(row.needs() for row in rows), plot.needs() if with_plot else ()))
    labs = [subject.lab for subject in run.subjects.values()]
    # All the labs stay up, so that each measure runs on every device within seconds.
    with contextlib.ExitStack() as stack:
        for lab in labs:
            stack.callback(lab.down)
        with ThreadPoolExecutor() as pool:
            list(pool.map(Subject.up, run.subjects.values()))
        say("finding each peer's best settings")
        run.tune()
        for number in range(1, rounds + 1):
            say(f"round {number} of {rounds}")
            run.round()
            _save(run, rows, _machine(labs[0]))
    if with_plot:
        (_RESULTS / "plot.svg").write_text(plot.svg(run.samples))
    print(f"\n{(_RESULTS / 'table.md').read_text()}\nThe results are in {_RESULTS}", flush=True)
    return not any(row.missed_by(run.samples) for row in rows)


def _measure_c2link(port: str) -> bool:
    command = [sys.executable, str(CHECKOUT / "tests/c2link/bench.py"), "--device", port]
    return subprocess.run(command).returncode == 0


def main() -> int:
    known = [*dict.fromkeys(row.name for row in report.ROWS), _C2LINK]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round, and no plot")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"only these: {', '.join(known)}")
    arguments = parser.parse_args()
    names = " ".join(arguments.rows).replace(",", " ").split() or known
    for name in names:
        if name not in known:
            raise LabError(f"unknown row '{name}': choose from {', '.join(known)}")
    build.user_space()
    met = []
    if rows := [row for row in report.ROWS if row.name in names]:
        with_plot = not arguments.quick and not arguments.rows
        met.append(_measure_rows(rows, 1 if arguments.quick else 3, with_plot))
    if _C2LINK in names:
        met += map(_measure_c2link, PORTS)
    return 0 if all(met) else 1


if __name__ == "__main__":
    run_main(main)
