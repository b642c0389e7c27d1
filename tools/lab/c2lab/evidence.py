# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What is kept of a lab in which a job or a test has failed."""

import contextlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from . import findings, lifecycle
from .findings import Finding
from .state import LabFiles

_FAILURES_KEPT = 10
_MARKER = "failed"


def write(files: LabFiles, found: Sequence[Finding]) -> None:
    """Add to the logs what only a running lab can tell."""
    (files.directory / "findings.txt").write_text(findings.to_text(found))
    (files.directory / "findings.json").write_text(findings.to_json(found))
    (files.directory / "status.txt").write_text(lifecycle.describe(files) + "\n")


def keep(files: LabFiles, destination: Path | None = None) -> str:
    """Return words for where a stopped lab's files are. Older failures make room for them."""
    cores = len(list(files.directory.glob("*.core")))
    dumps = f", with {cores} core dump{'s' * (cores > 1)}," if cores else ""
    files.command_lock.unlink(missing_ok=True)
    if destination:
        shutil.copytree(files.directory, destination, dirs_exist_ok=True)
        shutil.rmtree(files.directory)
    else:
        (files.directory / _MARKER).touch()
        _prune(files.directory.parent)
    return f"the logs and findings{dumps} are in {destination or files.directory}"


def _prune(labs: Path) -> None:
    # Another command may be doing the same.
    with contextlib.suppress(FileNotFoundError):
        markers = sorted(labs.glob(f"*/{_MARKER}"), key=lambda marker: marker.stat().st_mtime)
        for marker in markers[:-_FAILURES_KEPT]:
            if re.fullmatch(r"(exec|pytest|python)-[\d-]+", marker.parent.name):
                shutil.rmtree(marker.parent, ignore_errors=True)
