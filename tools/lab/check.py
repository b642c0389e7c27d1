# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""'make lint', 'make test' and 'make test-all': runs every stage, then sums them up."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from . import build, lint
from .paths import BUILD, CHECKOUT
from .steps import Command, LabError, run_main, say

_REPORTS = BUILD / "reports"
_GUEST_VARIANTS = {
    "latest": "--kernel latest",
    "iommu": "--cpus 2 --iommu --patience 4",
    "debug": "--kernel debug --patience 4",
    "soak": "-m soak",
}


@dataclass
class Tally:
    passed: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)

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

    def run_suite(self, command: Command, report: Path) -> None:
        """Count the cases of the JUnit report that a command writes."""
        report.parent.mkdir(parents=True, exist_ok=True)
        report.unlink(missing_ok=True)
        status = subprocess.run(command, cwd=CHECKOUT).returncode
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
        if self.skipped:
            lines.append(f"{self.skipped} skipped, for the reasons given above")
        return "\n".join([*lines, f"{self.passed} passed, {len(self.failures)} failed"])


def _unit_tests(tally: Tally) -> None:
    if tally.attempt(build.unit_tests):
        report = _REPORTS / "unit.xml"
        ctest: Command = [
            *("ctest", "--test-dir", build.UNIT, f"-j{os.cpu_count()}", "--timeout", "120"),
            *("--output-on-failure", "--no-tests=error", "--output-junit", report),
        ]
        tally.run_suite(ctest, report)


def _pytest(tally: Tally, suite: str, variant: str = "", options: str = "") -> None:
    report = _REPORTS / f"{suite}{variant and '-'}{variant}.xml"
    command = ["pytest", f"tests/{suite}", f"--junit-xml={report}", *options.split()]
    tally.run_suite(command, report)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extent", choices=("lint", "test", "test-all"))
    extent = parser.parse_args().extent
    tally = Tally()
    for check in lint.QUICK_CHECKS:
        tally.check(check)
    if extent != "lint":
        _unit_tests(tally)
        _pytest(tally, "lab")
    built = extent != "lint" and tally.attempt(build.user_space)
    # The guests leave much of the CPU idle, and clang-tidy takes minutes.
    with ThreadPoolExecutor(1) as background:
        tidy = background.submit(lint.clang_tidy)
        if built:
            _pytest(tally, "guest", options="--long" if extent == "test-all" else "")
        tally.check(tidy.result, "clang_tidy")
    if built and extent == "test-all":
        for variant, options in _GUEST_VARIANTS.items():
            _pytest(tally, "guest", variant, options)
        _pytest(tally, "system")
    print(tally.summary())
    return 1 if tally.failures else 0


if __name__ == "__main__":
    run_main(main)
