# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""How the lab puts together what its adapters tell it."""

import re

import pytest

from c2lab.base.paths import CHECKOUT
from c2lab.diagnosis import findings, trace


def record(role, end, peer_end, time, **fields):
    words = {"subject": f"subject {time}", "cause": f"cause {time}", "text": f"text {time}"}
    usual = {"kind": "remote-access", "severity": "error", "count": 1, **words}
    times = {"time": time, "last": time}
    return usual | {"role": role, "end": end, "peer_end": peer_end} | times | fields


def test_two_ends_of_a_failure_become_one_finding():
    (found,) = findings.join({
        "a": [record("target", "x", "y", 1, kind="remote-bounds", only_if_peer_fails=True)],
        "b": [record("requester", "y", "x", 2, wr_id=42)],
    })
    assert (found.kind, found.node, found.peer, found.wr_id) == ("remote-bounds", "b", "a", 42)
    assert str(found) == "b: subject 2\n   On a, cause 1\n   [error: remote-bounds]"


HELD_UP = {"wait": "lasting", "only_if_peer_fails": True}


@pytest.mark.parametrize("told", ["bad-rkey", "remote-access", "no-answer"])
def test_a_request_behind_the_bad_one_does_not_hide_the_cause(told):
    """The requester may have been told the kind, or only the NAK, or neither."""
    (found,) = findings.join({
        "a": [
            record("target", "x", "y", 1, kind="bad-rkey"),
            record("target", "x", "y", 2, kind="peer-not-ready", **HELD_UP),
        ],
        "b": [record("requester", "y", "x", 2.1, kind=told)],
    })
    assert (found.kind, found.peer) == ("bad-rkey", "a")


def test_each_connection_of_a_qp_has_its_own_cause():
    found = findings.join({
        "a": [
            record("target", "x", "y", 2, since=1, kind="bad-rkey"),
            record("target", "x", "y", 4, kind="peer-not-ready", **HELD_UP),
            record("target", "x", "y", 7, since=6, kind="remote-bounds"),
        ],
        "b": [
            record("requester", "y", "x", 2.1, since=1),
            record("requester", "y", "x", 5.9, since=3, kind="no-answer"),
            record("requester", "y", "x", 6.9, since=6),
        ],
    })
    assert [each.kind for each in found] == ["bad-rkey", "peer-not-ready", "remote-bounds"]


def test_a_stranger_does_not_take_the_cause_of_the_real_peer():
    found = findings.join({
        "a": [record("target", "x", "y", 1, kind="bad-rkey", qp=9, peer_qp=1)],
        "b": [
            record("requester", "y", "x", 2, kind="bad-rkey", qp=1),
            record("requester", "y", "x", 3, kind="no-answer", qp=2),
        ],
    })
    assert [(each.qp, each.kind) for each in found] == [(1, "bad-rkey"), (2, "wrong-peer")]


@pytest.mark.parametrize(
    "wait, kinds", [("abandoned", []), ("lasting", ["no-such-qp"]), (None, ["no-such-qp"])]
)
def test_a_request_to_a_peer_that_has_left_is_no_error_if_its_qp_ends_too(wait, kinds):
    found = findings.join({
        "a": [record("target", "x", "y", 1, kind="no-such-qp", gone=True, **HELD_UP)],
        "b": [record("requester", "y", "x", 2, kind="no-answer", wait=wait)],
    })
    assert [each.kind for each in found] == kinds


def test_other_ends_stay_apart_and_in_order():
    found = findings.join({
        "a": [record("target", "x", "z", 3), record("target", "", "", 4)],
        "b": [record("requester", "y", "x", 2), record("requester", "", "", 1)],
        "c": [record("target", "w", "y", 5, only_if_peer_fails=True)],
    })
    assert [each.text for each in found] == ["text 1", "text 2", "text 3", "text 4"]


def test_a_program_name_cannot_steer_the_terminal():
    shown = str(findings.Finding("bad-post", "error", "a", "\x1b[2Jé\x9b\r", count=1200))
    assert shown == "a: \\x1b[2Jé\\x9b\\r\n   [error: bad-post, 1,200 times]"


def test_kinds_are_taken_as_typed():
    assert findings.parse_kinds(["Buffer_Changed,bad-lkey"]) == ["bad-lkey", "buffer-changed"]


def test_an_arrow_leads_from_a_request_to_its_arrival():
    def event(what, time, flow):
        return {"what": what, "name": "Write", "time": time, "qp": 7, "flow": flow}

    converted = trace.convert({
        "a": [event("arrival", 5.25, "f"), event("arrival", 6.5, "f"), event("arrival", 7, "g")],
        "b": [event("request", 5, "f"), event("request", 6, "f"), event("request", 8, "h")],
    })
    arrows = [(e["id"], e["ph"], e["pid"], e["ts"]) for e in converted if e["ph"] in "sf"]
    assert arrows == [(0, "s", 2, 0), (0, "f", 1, 250e3), (1, "s", 2, 1e6), (1, "f", 1, 1.5e6)]
    names = [e["args"]["name"] for e in converted if e["ph"] == "M"]
    assert names == ["a", "QP 0x7", "b", "QP 0x7"]


def test_the_manual_lists_each_kind_with_its_number():
    manual = (CHECKOUT / "Documentation/guide/debugging.md").read_text()
    tables = manual.partition("## The kinds of finding")[2]
    rows = re.findall(r"^\|(?: 0x(..)SS \|)? `([a-z-]+)` \|", tables, re.MULTILINE)
    assert [kind for _, kind in rows] == findings.kinds()
    numbers = [int(number, 16) for number, _ in rows if number]
    assert numbers == list(range(1, findings.kinds().index("bad-modify") + 1))
