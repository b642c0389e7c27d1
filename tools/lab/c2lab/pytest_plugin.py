# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The c2lab fixture and marker. Documentation/python.md describes them."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from . import evidence, findings, tree
from .guests import GuestTimeout
from .lab import Lab
from .steps import LabError, tail

Kind = dict[str, Any]

_LAB = pytest.StashKey[Lab]()
_FAILURE = pytest.StashKey[BaseException]()
_KEPT = pytest.StashKey[list[str]]()
_LOG_LINES = 30


class Labs:
    """Runs one lab at a time. A subclass can replace it, through the fixture c2lab_labs."""

    def __init__(self, config: pytest.Config) -> None:
        self.lab: Lab | None = None
        self._config = config
        self._kind: str | None = None
        self._broken: set[str] = set()
        self._numbers = itertools.count(1)
        self._has_failed = False

    def get(self, kind: Kind) -> Lab:
        key = _key(kind)
        if key in self._broken:
            raise LabError("this kind of lab did not come up, as reported above")
        if key != self._kind or not self.lab:
            self.retire()
            self.lab = self.make(kind)
            try:
                self.lab.up(owned=True)
            except LabError:
                self._broken.add(key)
                self._has_failed = True
                self.discard()
                raise
            self._kind = key
        return self.lab

    def make(self, kind: Kind) -> Lab:
        top = self._config.rootpath
        shares = kind.get("shares", [])
        usual: Kind = {
            "name": f"pytest-{os.getpid()}-{next(self._numbers)}",
            "directory": self._config.invocation_params.dir,
            "core_dumps": True,
        }
        shares = [shares] if isinstance(shares, str | os.PathLike) else list(shares)
        shares += [] if tree.is_system_directory(top) else [top]
        return Lab(**usual | kind | {"shares": shares})

    def tidy(self, lab: Lab, item: pytest.Item, failure: BaseException | None) -> None:
        """Make the lab fit for the next test, or end it."""
        self._has_failed |= failure is not None
        if isinstance(failure, GuestTimeout) or not lab.restore():
            self.discard()

    def retire(self) -> None:
        """End a lab that is no longer needed."""
        self.discard()

    def discard(self) -> None:
        if self.lab:
            self.lab.down()
            if not self._has_failed:
                shutil.rmtree(self.lab.files.directory, ignore_errors=True)
            elif self.lab.files.directory.exists():
                self._config.stash.setdefault(_KEPT, []).append(evidence.keep(self.lab.files))
        self._kind = self.lab = None
        self._has_failed = False


def _kind(item: pytest.Item) -> Kind:
    """A test's own marker refines its class's, and that its module's."""
    kind: Kind = {}
    for marker in reversed(list(item.iter_markers("c2lab"))):
        kind |= dict(zip(["device"], marker.args)) | dict(marker.kwargs)
    parameter = item.callspec.params.get("c2lab", {}) if hasattr(item, "callspec") else {}
    return kind | (parameter if isinstance(parameter, dict) else {"device": parameter})


def _key(kind: Kind) -> str:
    full = {"device": "c2", "nodes": 2} | kind
    return repr(sorted((full | {"device": str(full["device"]).lower()}).items()))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "c2lab(device, nodes, ...): the lab of the c2lab fixture")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Bring the tests of each kind of lab together. Every other test keeps its place."""
    places = [i for i, item in enumerate(items) if "c2lab" in getattr(item, "fixturenames", ())]
    groups: dict[str, list[pytest.Item]] = {}
    for place in places:
        groups.setdefault(_key(_kind(items[place])), []).append(items[place])
    for place, item in zip(places, itertools.chain(*groups.values())):
        items[place] = item


@pytest.fixture(scope="session")
def c2lab_labs(pytestconfig: pytest.Config) -> Iterator[Labs]:
    """The labs behind the c2lab fixture."""
    labs = Labs(pytestconfig)
    yield labs
    labs.retire()


@pytest.fixture
def c2lab(c2lab_labs: Labs, request: pytest.FixtureRequest) -> Iterator[Lab]:
    """A running c2lab.Lab, as the test's c2lab marker describes it, with no findings yet."""
    item = request.node
    try:
        if any(len(marker.args) > 1 for marker in item.iter_markers("c2lab")):
            raise LabError("the marker takes one device; parametrize the fixture for several")
        lab = c2lab_labs.get(_kind(item))
        lab.findings(clear=True)
    except LabError as error:
        raise pytest.fail.Exception(f"c2lab: {error}", pytrace=False) from None
    item.stash[_LAB] = lab
    yield lab
    c2lab_labs.tidy(lab, item, item.stash.get(_FAILURE, None))


# Debian 12's pytest has only this older form of wrapper.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    report = (yield).get_result()
    lab = item.stash.get(_LAB, None)
    if not lab or call.when == "teardown" or not lab.files.is_up():
        return
    if call.excinfo:
        if report.failed or call.excinfo.errisinstance(GuestTimeout):
            item.stash[_FAILURE] = call.excinfo.value
    elif call.when == "call" and lab.config.check and report.passed:
        if hazards := [finding for finding in lab.findings() if finding.severity == "hazard"]:
            report.outcome = "failed"
            report.longrepr = f"c2lab found a hazard: {hazards[0].kind}"
            item.stash[_FAILURE] = LabError(report.longrepr)
    if report.failed:
        report.sections += sections(lab)


def sections(lab: Lab) -> list[tuple[str, str]]:
    """Return the findings and the ends of the logs, each with a title."""
    found = lab.findings() if lab.files.is_up() else []
    with (lab.files.directory / "findings.txt").open("a") as file:
        file.write(findings.to_text(found))
    shown = [("c2lab findings", findings.to_text(found).rstrip() or "There are none.")]
    logs = [lab.files.log]
    for node in lab.config.nodes:
        logs += [lab.files.console_log(node.name), lab.files.emulator_log(node.name)]
    for log in logs:
        with contextlib.suppress(FileNotFoundError):
            if text := tail(log, _LOG_LINES):
                shown.append((f"c2lab {log.name}", text))
    return shown


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    for line in config.stash.get(_KEPT, []):
        terminalreporter.write_line(f"c2lab: {line}")
