# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""'make test' and its kin: runs their stages, then sums them up."""

import argparse
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO
from xml.etree import ElementTree

from c2lab.base.paths import BUILD, CHECKOUT
from c2lab.base.steps import Command, LabError, run_main, say

from . import builds, lint
from .passes import Passes

_REPORTS = BUILD / "reports"


@dataclass
class Tally:
    passed: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)
    passed_before: list[str] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        self.passed += other.passed
        self.skipped += other.skipped
        self.failures += other.failures
        self.passed_before += other.passed_before

    def check(self, action: Callable[[], None], name: str = "") -> None:
        self.passed += self.attempt(action, name)

    def attempt(self, action: Callable[[], None], name: str = "") -> bool:
        """Count an action as a failure if it raises LabError."""
        name = name or action.__name__
        start = time.monotonic()
        try:
            action()
        except LabError as error:
            say(str(error))
            self.failures.append(name)
            return False
        finally:
            say(f"{name} took {time.monotonic() - start:.0f} s")
        return True

    def run_suite(
        self, command: Command, report: Path, log: TextIO | None = None, **variables: str
    ) -> None:
        """Count the cases of the JUnit report that a command writes."""
        report.unlink(missing_ok=True)
        env = os.environ | variables
        status = subprocess.run(command, cwd=CHECKOUT, env=env, stdout=log, stderr=log).returncode
        known_failures = len(self.failures)
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            if case.find("failure") is not None or case.find("error") is not None:
                self.failures.append(f"{report.stem}: {case.get('name')}")
            elif case.find("skipped") is not None:
                self.skipped += 1
            else:
                self.passed += 1
        if status and len(self.failures) == known_failures:
            self.failures.append(f"{report.stem}: {command[0]} exited with {status}")

    def summary(self) -> str:
        lines = [f"FAILED {name}" for name in self.failures]
        if self.passed_before:
            stages = ", ".join(self.passed_before)
            lines.append(f"passed earlier on this tree, and run only with AGAIN=1: {stages}")
        if self.skipped:
            lines.append(f"{self.skipped} skipped, for the reasons given above")
        return "\n".join([*lines, f"{self.passed} passed, {len(self.failures)} failed"])


@dataclass(frozen=True)
class Stage:
    name: str
    purpose: str
    run: Callable[[Tally], None]
    # Such stages run one after the other, while the later ones of the foreground go on.
    in_background: bool = False
    pytest_arguments: str = ""


def _quick_checks(tally: Tally) -> None:
    for check in lint.QUICK_CHECKS:
        tally.check(check)


def _clang_tidy(tally: Tally) -> None:
    tally.check(lint.clang_tidy)


def _unit_tests(tally: Tally, pattern: str = ".") -> None:
    if tally.attempt(builds.unit_tests):
        report = _REPORTS / "unit.xml"
        ctest: Command = [
            *("ctest", "--test-dir", builds.UNIT, f"-j{os.cpu_count()}", "--timeout", "120"),
            *("--output-on-failure", "--no-tests=error", "--output-junit", report),
            *("--tests-regex", pattern),
        ]
        tally.run_suite(ctest, report)


def _pytest(
    name: str, purpose: str, arguments: str, in_background: bool = False, lab: str = ""
) -> Stage:
    """Guest tests that run beside others need a name of their own for their lab."""

    def run(tally: Tally) -> None:
        # Collecting the guest tests takes the programs.
        if not tally.attempt(builds.user_space):
            return
        report = _REPORTS / f"{name}.xml"
        command = ["pytest", f"--junit-xml={report}", *shlex.split(arguments)]
        variables = {"C2_LAB": lab} if lab else {}
        if not in_background:
            return tally.run_suite(command, report, None, **variables)
        with report.with_suffix(".log").open("w+") as log:
            tally.run_suite(command, report, log, **variables)
            log.seek(0)
            say(f"stage {name} has ended:\n{log.read()}")

    return Stage(name, purpose, run, in_background, arguments)


def _system(name: str, purpose: str, *files: str, in_background: bool = True) -> Stage:
    paths = " ".join(f"tests/system/test_{file}.py" for file in files)
    return _pytest(name, purpose, paths, in_background)


_FAULT_TESTS = [
    f"tests/guest/test_{name}.py" for name in ("faults", "kernel_user_faults", "failover", "soak")
]
_NOT_OF_THE_DRIVER = (
    *("test_c2lab", "test_shares", "test_any_libibverbs", "test_gallery", "test_debugging"),
    *("test_c2link and not rail", "perftest"),
)
_LONG = "--long -m 'medium or long'"
_LINT = Stage("lint", "the static checks but clang-tidy", _quick_checks)
_TIDY = Stage("clang-tidy", "clang-tidy, in idle CPU time", _clang_tidy, in_background=True)
_SHORT_STAGES = [
    _LINT,
    Stage("unit", "the unit tests, under the sanitizers", _unit_tests),
    _pytest("lab", "the lab's tests that need no guest", "tests/lab"),
    _TIDY,
    _pytest("guest", "the short guest tests", "tests/guest"),
]
STAGES = [
    *_SHORT_STAGES,
    # Its tests count the labs and the snapshots, so no other stage may make any meanwhile.
    _system(
        "jobs",
        "'c2lab exec', Python, the verdict and places",
        *("exec", "python", "verdict", "labs", "places"),
        in_background=False,
    ),
    _system("builds", "arm64 and no unity, in idle CPU time", "builds"),
    _pytest(
        "guest-long",
        "the long guest tests, but for those of faults",
        f"tests/guest {_LONG} " + " ".join(f"--deselect {path}" for path in _FAULT_TESTS),
    ),
    _system(
        "install",
        "the action, pip, the manual's commands and nested KVM, for a new user",
        *("action", "install", "manual", "kvm"),
    ),
    _system(
        "hosts",
        "--root, conda, an older cache, and the Debian packages",
        *("root", "conda", "upgrade", "packages"),
    ),
    _pytest(
        "guest-faults",
        "faults, failovers and the soak",
        " ".join([*_FAULT_TESTS, _LONG]),
        in_background=True,
        lab="faults",
    ),
    _system("fuzzers", "the libFuzzer targets", "fuzzers"),
    _pytest(
        "guest-debug",
        "the short guest tests of the driver, on the debug kernel",
        f"tests/guest --kernel debug --patience 4 -k 'not ({' or '.join(_NOT_OF_THE_DRIVER)})'",
    ),
    _pytest(
        "guest-latest",
        "the short guest tests on the newest kernel, behind an IOMMU",
        "tests/guest --kernel latest --iommu --cpus 1 --patience 2",
    ),
]


def run_stages(stages: Sequence[Stage], passes: Passes, resume: bool) -> Tally:
    def run(stage: Stage) -> Tally:
        if resume and passes.has_passed(stage.name):
            return Tally(passed_before=[stage.name])
        say(f"stage {stage.name}: {stage.purpose}")
        tally, digest = Tally(), passes.begin(stage.name)
        stage.run(tally)
        if not tally.failures:
            passes.record_pass(stage.name, digest)
        return tally

    total = Tally()
    waiting: list[Future[Tally]] = []
    with ThreadPoolExecutor(1) as background:
        for stage in stages:
            if stage.in_background:
                waiting.append(background.submit(run, stage))
            else:
                total.add(run(stage))
    for finished in waiting:
        total.add(finished.result())
    return total


def _chosen(names: Sequence[str]) -> list[Stage]:
    known = [stage.name for stage in STAGES]
    for name in names:
        if name not in known:
            raise LabError(f"unknown stage '{name}': choose from {', '.join(known)}")
    return [stage for stage in STAGES if stage.name in names or not names]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extent", choices=("lint", "test", "unit", "guest", "test-all", "stages"))
    parser.add_argument("names", nargs="*", help="the stages of test-all, or a pattern for tests")
    parser.add_argument("--again", action="store_true", help="also run the stages that have passed")
    arguments = parser.parse_intermixed_args()
    passes = Passes(CHECKOUT, BUILD / "passed")
    if arguments.extent == "stages":
        for stage in STAGES:
            state = "passed" if passes.has_passed(stage.name) else "to run"
            print(f"{stage.name:14}{state:8}{stage.purpose}")
        return 0
    _REPORTS.mkdir(parents=True, exist_ok=True)
    tally = Tally()
    if arguments.extent == "unit":
        _unit_tests(tally, *arguments.names)
    elif arguments.extent == "guest":
        choice = [word for pattern in arguments.names for word in ("--exhaustive", "-k", pattern)]
        _pytest("guest", "", shlex.join(["tests/guest", *choice])).run(tally)
    elif arguments.extent == "test-all":
        tally = run_stages(_chosen(arguments.names), passes, resume=not arguments.again)
    else:
        stages = [_LINT, _TIDY] if arguments.extent == "lint" else _SHORT_STAGES
        tally = run_stages(stages, passes, resume=False)
    print(tally.summary())
    return 1 if tally.failures else 0


if __name__ == "__main__":
    run_main(main)
