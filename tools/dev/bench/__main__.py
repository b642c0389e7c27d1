# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""c2 beside siw, rxe and the host's TCP, in one run. It fails if c2 misses a target."""

import argparse
import contextlib
import dataclasses
import functools
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from c2lab import build
from c2lab.lab import Lab
from c2lab.paths import BUILD
from c2lab.steps import LabError, run_main, say

from . import measures, plot, report
from .measures import Figures, Group, Measure
from .subject import Setting, Subject

_RESULTS = BUILD / "bench"
_PEER_ATTEMPTS = 2
_LABS = {
    report.C2: Lab(name="bench-c2", strict=True),
    report.PLAIN_PRIORITY: Lab(
        name="bench-c2-plain", strict=True, emulator_options=["--keep-priority"]
    ),
    **{name: Lab(name=f"bench-{name}", device=name, strict=True) for name in report.PEERS},
}


class Run:
    def __init__(self, subjects: list[Subject], groups: list[Group]) -> None:
        self._subjects = subjects
        self._groups = groups
        self._unable: set[tuple[str, Measure]] = set()
        self.settings: dict[str, dict[str, Setting]] = {}
        self.samples: report.Samples = {name: {} for name in (*_LABS, report.HOST)}

    def tune(self) -> None:
        """Each peer gets its best setting; c2 runs as the lab starts it."""
        for subject in self._subjects:
            if not subject.emulated:
                chosen = self.settings[subject.name] = {}
                for group in self._groups:
                    merit = functools.partial(self._try, subject, group)
                    chosen[group.name] = max(group.settings, key=merit)

    def round(self) -> None:
        for group in self._groups:
            for measure in group.measures:
                for subject in self._subjects:
                    is_short_latency = group.lower_is_better and measure is group.measures[0]
                    if subject.name != report.PLAIN_PRIORITY or is_short_latency:
                        chosen = self.settings.get(subject.name, {}).get(group.name, Setting())
                        self._record(subject.name, self._measure(subject, measure, chosen))
        for measure in measures.C2_ONLY:
            self._record(report.C2, self._measure(self._subjects[0], measure, Setting()))
        self._record(report.HOST, measures.host_tcp())

    def _try(self, subject: Subject, group: Group, setting: Setting) -> float:
        figures = self._measure(subject, group.measures[0], setting)
        self._unable.clear()
        say(f"  {subject.name}, {group.name}, {setting}: {_brief(figures)}")
        if not figures:
            return 0
        figure = next(iter(figures.values()))
        return 1 / figure if group.lower_is_better else figure

    def _measure(self, subject: Subject, measure: Measure, setting: Setting) -> Figures:
        if (subject.name, measure) in self._unable:
            return {}
        subject.apply(setting)
        # On the peers, perftest now and then hangs or loses a race while it connects.
        for _ in range(1 if subject.emulated else _PEER_ATTEMPTS):
            try:
                return measure(subject)
            except LabError as error:
                say(f"{subject.name} gave no figure: {error}")
            finally:
                for guest in subject.lab.guests:
                    guest.kill_all()
        self._unable.add((subject.name, measure))
        return {}

    def _record(self, name: str, figures: Figures) -> None:
        say(f"  {name}: {_brief(figures)}")
        for key, value in figures.items():
            self.samples[name].setdefault(key, []).append(value)


def _brief(figures: Figures) -> str:
    return ", ".join(f"{key} {value:.1f}" for key, value in figures.items())


def _machine(lab: Lab) -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    status = lab.files.read_status()
    accelerator = status["accelerator"].upper() if status else "unknown accelerator"
    return f"{len(os.sched_getaffinity(0))} cores of {model}, {accelerator}"


def _save(run: Run, machine: str) -> None:
    _RESULTS.mkdir(exist_ok=True)
    results = {"machine": machine, "settings": run.settings, "samples": run.samples}
    (_RESULTS / "results.json").write_text(json.dumps(results, default=dataclasses.asdict))
    (_RESULTS / "table.md").write_text(f"{machine}\n\n{report.table(run.samples)}\n")
    (_RESULTS / "plot.svg").write_text(plot.svg(run.samples))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round, and fewer sizes")
    quick = parser.parse_args().quick
    rounds = 1 if quick else 3
    build.user_space()
    # All the labs stay up, so that each measure runs on every device within seconds.
    with contextlib.ExitStack() as stack:
        for lab in _LABS.values():
            stack.callback(lab.down)
        with ThreadPoolExecutor() as pool:
            list(pool.map(Lab.up, _LABS.values()))
        subjects = [Subject(name, lab) for name, lab in _LABS.items()]
        run = Run(subjects, measures.groups(quick))
        say("finding each peer's best settings")
        run.tune()
        for number in range(1, rounds + 1):
            say(f"round {number} of {rounds}")
            run.round()
            _save(run, _machine(subjects[0].lab))
    print(f"\n{(_RESULTS / 'table.md').read_text()}\nThe table, JSON and plot are in {_RESULTS}")
    return 0 if all(row.is_met(run.samples) for row in report.ROWS) else 1


if __name__ == "__main__":
    run_main(main)
