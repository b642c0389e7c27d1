# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the verdict makes of a guest's console. tests/system/test_verdict.py has real guests."""

import pytest

from c2lab.base import state
from c2lab.diagnosis.verdict import _GuestRecord

READY = {"state": "ready", "error": "", "resets": 0, "stops": 0, "emulator_crashes": 0}


@pytest.fixture
def failures(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "BUILD", tmp_path)
    (files := state.LabFiles("lab")).directory.mkdir(parents=True)
    record = _GuestRecord(files, "b")

    def after(text, every_warning=False, allowed=(), **status):
        with files.console_log("b").open("a") as console:
            console.write(text.replace("\n", "\r\n"))
        return record.failures(READY | status, every_warning, allowed)

    return after


@pytest.mark.parametrize(
    "line",
    [
        "[    9.1] BUG: KASAN: slab-use-after-free in f+0x1/0x2",
        "[    9.1][  T123] WARNING: possible circular locking dependency detected",
        "WARNING: CPU: 0 PID: 1 at a.c:1 f+0x1/0x2",
        "[    9.1] Oops: general protection fault, probably for non-canonical address",
        "[    9.1] INFO: task rping:5 blocked for more than 120 seconds.",
        "[    9.1] iw_c2 0000:01:00.0: DMA-API: device driver frees DMA memory with wrong size",
        "[    9.1] iw_c2 0000:01:00.0: giving the adapter up: it does not reply",
    ],
)
def test_a_kernels_report_is_a_failure_once(failures, line):
    assert failures("<4>" + line[:12]) == []
    assert failures(line[12:] + "\n") == [f"guest b's kernel: {line}"]
    assert failures("") == []
    assert failures(f"<1>{line}\n", allowed=[line[-10:]]) == []


def test_a_mere_warning_fails_only_on_request(failures):
    line = "<4>[    9.1] nvme nvme0: \x1b[2Jstarting error recovery\n"
    assert failures(line) == []
    (failure,) = failures(line, every_warning=True)
    assert failure.endswith(r"nvme0: \x1b[2Jstarting error recovery")


def test_a_programs_line_is_not_the_kernels(failures):
    assert failures("WARNING: from a daemon\n", every_warning=True) == []


def test_a_restart_fails_unless_it_was_asked_for(failures):
    assert failures("<0>[    9.1] reboot: Restarting system\n", resets=1) == []
    assert failures("", resets=2) == ["guest b has restarted unasked"]
    assert failures("<0>[    9.1] Kernel panic - not syncing\n", allowed=["panic"], resets=3) == []


@pytest.mark.parametrize("resets_at_first", [0, 1])
def test_a_panic_is_one_failure_however_late_its_restart_is_seen(failures, resets_at_first):
    line = "[    9.1] Kernel panic - not syncing"
    assert failures(f"<0>{line}\n", resets=resets_at_first) == [f"guest b's kernel: {line}"]
    assert failures("", resets=1) == []
    assert failures("", resets=2) == ["guest b has restarted unasked"]
