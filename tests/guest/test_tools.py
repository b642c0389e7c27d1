# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The programs of rdma-core and perftest, unmodified."""

import re

import pytest

from c2lab.guests import converse
from dev import workloads
from probes import carrying, counters

MIB = 1 << 20
ALL_SIZES = [2**power for power in range(1, 24)]
PERFTEST = [
    *(f"ib_{verb}_{measure}" for verb in ("send", "write", "read") for measure in ("lat", "bw")),
    *(f"ib_{verb}_{measure} -e" for verb in ("send", "read") for measure in ("lat", "bw")),
]

placements = pytest.mark.parametrize("client", ["b", "a"], ids=["between", "within"])
each_way = pytest.mark.parametrize("server, client", ["ab", "ba"])


def perftest_sizes(server, client, command):
    report = workloads.perftest(server, client, command.split()).stdout
    return list(workloads.perftest_rows(report))


def pingpong(lab, command, rounds):
    """Only the server checks the data, and it exits with 0 whatever it finds."""
    port = workloads.unused_port()
    command = [*command, "-p", port, "-n", rounds, "-c"]
    server = lab.a.serve(command, "tcp", port)
    converse(server, lab.b, [*command, "a"], timeout=60)
    report = server.wait().stdout
    assert f"{rounds} iters" in report and "invalid data" not in report


@pytest.mark.lab("c2", "classic")
@placements
def test_rping(lab, client):
    report = workloads.rping(lab.a, getattr(lab, client), count=20, size=65535).stdout
    assert report.count("ping data") == 20


@placements
def test_ucmatose(lab, client):
    port = workloads.unused_port()
    command = ["ucmatose", "-p", port, "-c", 4, "-C", 10]
    server = lab.a.serve(command, "rdma", port)
    result = converse(server, getattr(lab, client), [*command, "-s", "a"], timeout=60)
    assert "data transfers complete" in result.stdout


def test_cmtime(lab):
    """Its last part connects with made-up QP numbers, which Linux's iw_cm refuses."""
    port = workloads.unused_port()
    command = ["cmtime", "-p", port, "-c", 8]
    accepted = counters(lab.a)["connections_accepted"]
    server = lab.a.serve(["stdbuf", "-oL", *command, "-b", "a-dual"], "tcp", port)
    client = lab.b.run([*command, "-s", "a-dual"], check=False)
    with_qps, _, without_qps = client.stdout.partition("Connect (8) test - no QPs")
    assert re.search(r"^qp_conn +8$", with_qps, re.MULTILINE), client
    assert without_qps.endswith("\tConnecting\n"), client
    assert (client.status, client.stderr) == (1, "rdma_connect: Invalid argument\n")
    # The server reports once it has seen each connection established and disconnected.
    while not (line := server.read_line()).startswith("qp_conn"):
        pass
    assert line.split() == ["qp_conn", "8"]
    # One more is the warm-up.
    assert counters(lab.a)["connections_accepted"] == accepted + 8 + 1


@placements
def test_rdma_server_and_client(lab, client):
    port = workloads.unused_port()
    server = lab.a.serve(["rdma_server", "-p", port], "rdma", port)
    result = converse(server, getattr(lab, client), ["rdma_client", "-s", "a", "-p", port], 60)
    assert "end 0" in result.stdout


def perftest_one_size(lab, client, program, size):
    """Without a pattern, the server's random fill may outlast the connect: see quirks.md."""
    command = f"{program} -R -n 5 -s {size} {workloads.perftest_pattern(*lab.guests)}"
    return perftest_sizes(lab.a, client, command)


# perftest spends half a second on each size, so the short tests share the two extremes out.
@pytest.mark.parametrize(
    "program, client, size",
    [
        *((program, "b", 2 if "-e" in program else 8 * MIB) for program in PERFTEST),
        *((program, "a", 2) for program in PERFTEST[:6]),
    ],
)
def test_perftest(lab, program, client, size):
    assert perftest_one_size(lab, getattr(lab, client), program, size) == [size]


@pytest.mark.lab("classic")
@pytest.mark.parametrize("program", PERFTEST[:6])
def test_perftest_through_the_kernel(lab, program):
    size = 2 if program.endswith("lat") else 8 * MIB
    assert perftest_one_size(lab, lab.b, program, size) == [size]


@pytest.mark.long
@pytest.mark.lab("c2", "classic")
@pytest.mark.parametrize("program", PERFTEST)
@placements
def test_perftest_with_every_size(lab, program, client):
    # It sleeps for good if it lacks a credit, and needs none only for an odd count of one size.
    runs = [f"-s {size}" for size in ALL_SIZES] if program == "ib_send_bw -e" else ["-a"]
    commands = (f"{program} -R -n 21 {sizes}" for sizes in runs)
    found = [perftest_sizes(lab.a, getattr(lab, client), command) for command in commands]
    assert sum(found, []) == ALL_SIZES


@pytest.mark.lab("c2,siw")
@each_way
def test_rping_with_siw(lab, server, client):
    report = workloads.rping(getattr(lab, server), getattr(lab, client), count=20, size=65535)
    assert report.stdout.count("ping data") == 20


@pytest.mark.lab("c2,siw")
@pytest.mark.parametrize("program", ["ib_send_bw", "ib_write_bw", "ib_read_bw"])
@each_way
def test_perftest_with_siw(lab, program, server, client):
    command = f"{program} -R -n 100 -s 65536"
    assert perftest_sizes(getattr(lab, server), getattr(lab, client), command) == [65536]


@pytest.mark.lab("c2,classic")
@each_way
def test_rping_between_the_levels(lab, server, client):
    report = workloads.rping(getattr(lab, server), getattr(lab, client), count=20, size=65535)
    assert report.stdout.count("ping data") == 20


@pytest.mark.parametrize("gid", [0, 1])
@pytest.mark.parametrize("program", ["ibv_rc_pingpong", "ibv_srq_pingpong", "ibv_ud_pingpong"])
def test_pingpong(lab, program, gid):
    pingpong(lab, [program, "-g", gid], 200)


@pytest.mark.lab("c2", "roce")
def test_a_pingpong_that_is_long_enough_for_busy_polling(lab):
    pingpong(lab, ["ibv_rc_pingpong", "-g", 1, "-s", 64], 5000)


@pytest.mark.parametrize("gid", [0, 1])
@pytest.mark.parametrize(
    "program, size",
    [("ib_atomic_bw", 8), ("ib_send_bw", 65536), ("ib_write_bw", 65536), ("ib_read_bw", 65536)],
)
def test_perftest_without_rdma_cm(lab, program, size, gid):
    with carrying(lab, 0 if program == "ib_atomic_bw" else 200 * size):
        assert perftest_sizes(lab.a, lab.b, f"{program} -x {gid} -n 200") == [size]


def test_atomics_with_rdma_cm(lab):
    assert perftest_sizes(lab.a, lab.b, "ib_atomic_bw -R -n 200") == [8]
