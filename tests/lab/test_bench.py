# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""How 'make bench' treats c2 and its peers."""

from types import SimpleNamespace

import pytest

from c2lab import LabError
from dev.bench import rows
from dev.bench.__main__ import Run, _chosen
from dev.bench.subject import Setting


def subject(name, emulated):
    made = SimpleNamespace(name=name, emulated=emulated, lab=SimpleNamespace(guests=[]))
    made.apply = lambda setting: setattr(made, "setting", setting)
    return made


def test_only_a_peer_gets_its_best_setting(monkeypatch):
    tried = []

    def measure(each):
        tried.append((each.name, each.setting.pinned))
        return [30 if each.setting.pinned else 20]

    monkeypatch.setitem(rows.ROWS, "row", rows.Row(["Time"], measure, best=min))
    run = Run([subject("roce", True), subject("rxe", False)])
    for _ in range(2):
        run.measure("row")
    assert [pinned for name, pinned in tried if name == "rxe"] == [True, False, False]
    assert rows.table(run.samples).endswith("| Time | 30 |  | 20 |  |  |\n")


def test_only_a_peer_may_fail(monkeypatch):
    def measure(_):
        raise LabError("it hangs")

    monkeypatch.setitem(rows.ROWS, "row", rows.Row(["Time"], measure, [Setting()]))
    Run([subject("rxe", False)]).measure("row")
    with pytest.raises(LabError, match="it hangs"):
        Run([subject("roce", True)]).measure("row")


def test_rows_are_chosen_by_name():
    assert _chosen(["nvme,c2link", "nvme"]) == ["nvme", "c2link-latency", "c2link-bandwidth"]
    with pytest.raises(LabError, match="unknown row 'nvm'"):
        _chosen(["nvm"])
