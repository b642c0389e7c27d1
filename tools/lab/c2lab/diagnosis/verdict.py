# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Decides whether a job or a test went well. What the lab cannot know counts as a failure."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field
from syslog import LOG_WARNING

from ..base.config import Config
from ..base.state import GuestStatus, LabFiles
from ..base.steps import PATIENCE, printable, say
from ..control import adapters, streams
from ..machines import lifecycle
from . import findings, kernel_frames, liberties
from .findings import Finding

# Long enough for a guest that was told to reboot.
_ANSWER_SECONDS = 60 * PATIENCE
_MAX_KERNEL_LINES = 20
# How Linux begins the report of a bug of its own, or of a process that it had to give up.
_KERNEL_REPORT = re.compile(
    r"(\[.*?\] ?)*(BUG: |WARNING: |Oops|kernel BUG |Kernel panic|general protection fault|UBSAN: "
    r"|INFO: |rcu: INFO: |watchdog: BUG|Out of memory: Killed|.*(DMA-API|NETDEV WATCHDOG): )"
)
_REBOOT, _POWER_OFF, _PANIC = "reboot: Restarting system", "reboot: Power down", "Kernel panic"
_GIVEN_UP = "giving the adapter up"
# The shell's read would get only the first digit, since a sysctl ends after one read.
_CONSOLE_HAS_WARNINGS = ["sh", "-c", "[ $(cut -f1 /proc/sys/kernel/printk) -gt 4 ]"]


@dataclass
class Verdict:
    # The programs' own exit status.
    program_status: int = 0
    # What else went wrong, a sentence for each.
    failures: list[str] = field(default_factory=list)
    # Whether one of those is of a guest or an adapter, and not a finding or a core dump.
    lab_has_failed: bool = False
    # Those that no test has taken. These and the core dumps are shown even if all went well.
    findings: list[Finding] = field(default_factory=list)
    core_dumps: list[str] = field(default_factory=list)
    # All that the adapters hold, taken or not.
    all_findings: list[Finding] = field(default_factory=list)
    # The seed of --shuffle, and what the adapters have done with it. A failure shows them.
    seed: int | None = None
    liberties: list[str] = field(default_factory=list)

    @property
    def status(self) -> int:
        return self.program_status or int(bool(self.failures))

    @property
    def is_worth_keeping(self) -> bool:
        """Whether there is anything to show, and so a reason to keep the logs."""
        return bool(self.status or self.findings or self.core_dumps)

    def followed_by(self, later: "Verdict") -> "Verdict":
        return Verdict(
            self.program_status or later.program_status,
            self.failures + later.failures,
            self.lab_has_failed or later.lab_has_failed,
            self.findings + later.findings,
            self.core_dumps + later.core_dumps,
            list({_without_count(f): f for f in self.all_findings + later.all_findings}.values()),
            *((later.seed, later.liberties) if later.liberties else (self.seed, self.liberties)),
        )

    def __str__(self) -> str:
        lines = [f"a program has dumped core: {name}" for name in self.core_dumps] + self.failures
        if self.status and self.liberties:
            heading = f"under --shuffle {self.seed}, these liberties were taken last:"
            lines.append("\n".join([heading, *self.liberties]))
        return findings.to_text(self.findings) + "".join(f"c2lab: {line}\n" for line in lines)


class Judge:
    """Follows one boot of a lab. Each verdict is on what has happened since the last."""

    def __init__(self, files: LabFiles, config: Config) -> None:
        self._files = files
        self._config = config
        # Whether a finding or a core dump is a failure.
        self._check = config.check
        self._seed = config.shuffle
        self._known_findings: set[Finding] = set()
        self._known_cores: set[str] = set()
        self._known_samples: set[str] = set()
        self._guests = {node.name: _GuestRecord(files, node.name) for node in self._config.nodes}

    def set_checks(self, check: bool, shuffle: int | None, stop: bool) -> None:
        """Change the options of that name, for the adapters and for the next verdicts."""
        request = {"command": "checks", "check": check, "shuffle": shuffle, "stop": stop}
        self._check, self._seed = check, shuffle
        adapters.set_all(self._files, request)

    def take(self, found: Iterable[Finding]) -> None:
        """Leave findings to the test that has asked for them."""
        self._known_findings.update(map(_without_count, found))

    def decide(
        self,
        program_status: int = 0,
        *,
        ask_guests: bool = True,
        hung: bool = False,
        every_warning: bool = False,
        allow_warnings: Sequence[str] = (),
    ) -> Verdict:
        """Only a guest that is asked shows that it does not hang, and that takes a moment."""
        verdict = Verdict(program_status)
        silent = list(self._silent_guests()) if ask_guests and self._files.is_up() else []
        status = self._files.read_status()
        if not status or not self._files.is_up():
            verdict.failures.append("the lab has gone down, and what it had found with it")
            verdict.lab_has_failed = True
            return verdict
        allowed = [*self._config.allow_warnings, *allow_warnings]
        report = findings.collect(self._files, hung=hung)
        for sample in report.samples:
            if sample not in self._known_samples:
                say(sample)
        self._known_samples = set(report.samples)
        for name, guest in self._guests.items():
            guest.may_lose_adapter |= name in report.struck
            verdict.failures += guest.failures(status["guests"][name], every_warning, allowed)
        verdict.failures += silent
        # The findings of an adapter that was killed are saved, and a crash is a failure already.
        running = [why for name, why in report.silent if adapters.pid_of(self._files, name)]
        verdict.failures += running
        verdict.lab_has_failed = bool(verdict.failures)
        self._add_findings(verdict, report)
        self._add_core_dumps(verdict)
        if self._seed is not None:
            names = {adapter.name for adapter in self._config.emulated_adapters}
            verdict.seed = self._seed
            verdict.liberties = liberties.take(self._files, names - dict(report.silent).keys())
        return verdict

    def _silent_guests(self) -> Iterator[str]:
        """Once a guest has answered, its console has all that its kernel said before."""
        status = self._files.read_status()
        guests = status["guests"] if status else {}
        answers = {
            name: streams.start(self._files, name, _CONSOLE_HAS_WARNINGS, lab=True)
            for name in guests
            if guests[name]["state"] not in ("stopped", "off")
        }
        wait(answers.values(), _ANSWER_SECONDS)
        for name, answer in answers.items():
            if answer.cancel():
                yield f"guest {name} hangs: it has not answered in {_ANSWER_SECONDS:g} s"
            elif answer.result() == 1:
                yield f"guest {name}'s kernel.printk hides its warnings from the lab"
            elif answer.result():
                yield f"guest {name} could not answer the lab: status {answer.result()}"

    def _add_findings(self, verdict: Verdict, report: findings.Report) -> None:
        known = self._known_findings
        verdict.all_findings = report.found
        verdict.findings = [each for each in report.found if _without_count(each) not in known]
        self.take(verdict.findings)
        if not self._check:
            return
        kinds = {each.kind: None for each in verdict.findings if each.kind != "injected-fault"}
        if kinds:
            advice = "--suppress KIND hides a kind"
            verdict.failures.append(f"--check has found {', '.join(kinds)}; {advice}")
        if report.dropped:
            verdict.failures.append(f"--check cannot vouch for {report.dropped:,} lost findings")

    def _add_core_dumps(self, verdict: Verdict) -> None:
        names = {printable(path.name) for path in lifecycle.core_dumps(self._files)}
        verdict.core_dumps = sorted(names - self._known_cores)
        self._known_cores |= names
        if verdict.core_dumps and self._check:
            advice = "run one that is meant to crash after 'ulimit -c 0'"
            verdict.failures.append(f"under --check no program may dump core; {advice}")


class _GuestRecord:
    """Reads a guest's console, which has its kernel's warnings and outlasts its restarts."""

    def __init__(self, files: LabFiles, name: str) -> None:
        self._name = name
        self._files = files
        self._offset = 0
        self.may_lose_adapter = False
        # The restarts, stops and crashes that were asked for, or have been reported.
        self._explained: Counter[str] = Counter()

    def failures(
        self, status: GuestStatus, every_warning: bool, allowed: Sequence[str]
    ) -> list[str]:
        found = []
        for line in (lines := self._new_lines()):
            failure = f"guest {self._name}'s kernel: {line}"
            # The restart that follows a panic may come only after this verdict.
            self._explained["resets"] += _REBOOT in line or _PANIC in line
            self._explained["stops"] += _POWER_OFF in line
            if _REBOOT in line or _POWER_OFF in line or any(text in failure for text in allowed):
                continue
            if every_warning or self._is_report(line):
                found.append(failure)
        del found[_MAX_KERNEL_LINES:]
        if found:
            found[-1] += "".join(f"\n   {each}" for each in kernel_frames.of(self._files, lines))
        for event, count, words in (
            ("resets", status["resets"], "has restarted unasked"),
            ("stops", status["stops"], f"has stopped: {status['error']}"),
            ("crashes", status["emulator_crashes"], "has lost its adapter: c2emu has ended"),
        ):
            if count > self._explained[event]:
                self._explained[event] = count
                found.append(f"guest {self._name} {words}")
        return found

    def _is_report(self, line: str) -> bool:
        return bool(_KERNEL_REPORT.match(line)) or (_GIVEN_UP in line and not self.may_lose_adapter)

    def _new_lines(self) -> list[str]:
        with self._files.console_log(self._name).open("rb") as console:
            console.seek(self._offset)
            text, newline, _ = console.read().rpartition(b"\n")
        self._offset += len(text + newline)
        # The kernel's lines have a priority. Programs write to the console too, as syslog() does.
        lines = re.findall(r"<(\d{1,4})>([^\r\n]*)", text.decode(errors="replace"))
        return [printable(line) for priority, line in lines if int(priority) % 8 <= LOG_WARNING]


def _without_count(finding: Finding) -> Finding:
    return dataclasses.replace(finding, count=1)
