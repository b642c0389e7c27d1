# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The programs of rdma-core and perftest on the RoCE port, with rxe, and between two rxes."""

import contextlib

import pytest

from c2lab.guests import converse
from dev import workloads
from probes import ROCE, ROCE_AND_RXE, RXE, carrying, counters

# Where only guest a is a RoCE port, it must be server and client in turn.
each_pair = pytest.mark.parametrize("server, client", ["ab", "ba"])
with_each_peer = pytest.mark.lab(ROCE, ROCE_AND_RXE, RXE)

PERFTEST = [
    *(f"ib_{verb}_{measure}" for verb in ("send", "write", "read") for measure in ("lat", "bw")),
    *("ib_atomic_lat", "ib_atomic_bw", "ib_atomic_bw -A CMP_AND_SWAP"),
    *(f"ib_{verb}_{measure} -c UC" for verb in ("send", "write") for measure in ("lat", "bw")),
    *("ib_send_lat -c UD", "ib_send_bw -c UD", "ib_write_bw -R"),
]


@contextlib.contextmanager
def carrying_intact(lab, least_bytes):
    """The adapters count the bytes, and find each ICRC good."""
    before = counters(lab.a).get("icrc_errors")
    with carrying(lab, least_bytes):
        yield
    assert lab.config.devices[0] == "rxe" or counters(lab.a)["icrc_errors"] == before


@pytest.mark.lab("roce,rxe")
def test_smoke(lab):
    with carrying_intact(lab, 2 * 2 * 5 * 20000):
        for server, client in (lab.a, lab.b), (lab.b, lab.a):
            assert workloads.rping(server, client, 5, 20000).stdout.count("ping data") == 5


@with_each_peer
@each_pair
@pytest.mark.parametrize("suffix", ["", "-ip6"], ids=["ipv4", "ipv6"])
def test_rping(lab, server, client, suffix):
    with carrying_intact(lab, 2 * 20 * 65535):
        ends = getattr(lab, server), getattr(lab, client)
        report = workloads.rping(*ends, count=20, size=65535, host=server + suffix)
    assert report.stdout.count("ping data") == 20


@with_each_peer
@each_pair
def test_udaddy(lab, server, client):
    port = 7174  # It has no option for another.
    command = ["udaddy", "-c", 2, "-C", 10, "-S", 1000]
    with carrying_intact(lab, 2 * 2 * 10 * 1000):
        listener = getattr(lab, server).serve(command, "rdma", port)
        result = converse(listener, getattr(lab, client), [*command, "-s", server], timeout=60)
    assert "data transfers complete" in result.stdout


# mckey does not wait for its Sends (quirks.md). On rxe each post is a write(), so this pauses it.
AWAIT_RXES_SENDS = ["strace", "--output=/dev/null", "--inject=write:delay_exit=100ms"]


@with_each_peer
@each_pair
def test_mckey(lab, server, client):
    """rdma_cm joins no IPv6 group on RoCE v2."""
    on_rxe = lab.config.devices["ab".index(client)] == "rxe"
    command = ["stdbuf", "-oL", "mckey", "-m", "239.1.2.5", "-C", 10, "-S", 1000, "-b"]
    with carrying_intact(lab, 10 * 1000):
        receiver = getattr(lab, server).start([*command, server])
        while receiver.read_line() != "receiving data transfers":
            pass
        sender = [*(AWAIT_RXES_SENDS if on_rxe else []), *command, client, "-s"]
        converse(receiver, getattr(lab, client), sender, timeout=60)
    assert "data transfers complete" in receiver.wait().stdout


@with_each_peer
@each_pair
@pytest.mark.parametrize("program", PERFTEST)
def test_perftest(lab, server, client, program):
    size = 8 if "atomic" in program else 2048 if "UD" in program else 20000
    command = [*program.split(), "-n", 50, *([] if "atomic" in program else ["-s", size])]
    with carrying_intact(lab, 50 * size):
        report = workloads.perftest(getattr(lab, server), getattr(lab, client), command).stdout
    assert list(workloads.perftest_rows(report)) == [size]


@with_each_peer
@pytest.mark.parametrize("gid", [0, 1, 2], ids=["link-local", "ipv4", "ipv6"])
@pytest.mark.parametrize("kind", ["rc", "uc", "srq", "ud"])
def test_pingpong(lab, kind, gid):
    port = workloads.unused_port()
    command = [f"ibv_{kind}_pingpong", "-g", gid, "-p", port, "-n", 200, "-s", 2048, "-c"]
    with carrying_intact(lab, 2 * 200 * 2048):
        server = lab.a.serve(command, "tcp", port)
        converse(server, lab.b, [*command, "a"], timeout=60)
    # Only the server checks the data.
    report = server.wait().stdout
    assert "200 iters" in report and "invalid data" not in report


@pytest.mark.lab(ROCE)
@pytest.mark.parametrize("verb", ["send", "write", "read"])
def test_perftest_over_xrc(lab, verb):
    command = [f"ib_{verb}_bw", "-c", "XRC", "-x", 1, "-n", 50, "-s", 20000]
    with carrying_intact(lab, 50 * 20000):
        report = workloads.perftest(lab.a, lab.b, command).stdout
    assert list(workloads.perftest_rows(report)) == [20000]
