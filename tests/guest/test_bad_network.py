# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The faults that make the network slow, lossy or partitioned."""

import pytest

from dev.workloads import perftest, perftest_rows, rping

pytestmark = [pytest.mark.long, pytest.mark.lab("c2", "roce"), pytest.mark.reconfigures]


@pytest.fixture(autouse=True)
def healed(lab):
    yield
    for guest in lab.guests:
        guest.fault("heal")


def test_latency_is_added_to_each_round_trip(lab):
    lab.a.fault("latency", milliseconds=20)
    report = perftest(lab.a, lab.b, ["ib_read_lat", "--size", 64, "--iters", 20])
    _, fastest_microseconds, *_ = perftest_rows(report.stdout)[64]
    assert fastest_microseconds > 19_000


def test_rate_caps_the_bandwidth(lab):
    lab.b.fault("rate", rate=50_000_000)
    command = ["ib_write_bw", "--size", 65536, "--iters", 200, "--report_gbits"]
    _, _, gigabits, *_ = perftest_rows(perftest(lab.a, lab.b, command).stdout)[65536]
    assert gigabits <= 0.05


def test_data_survives_loss_reordering_and_duplication(lab):
    for guest in lab.guests:
        for kind in ("loss", "reorder", "duplicate"):
            guest.fault(kind, percent=1.5, seed=7)
    rping(lab.a, lab.b, count=20, size=30000)


def test_a_partition_holds_until_it_is_healed(lab):
    lab.a.fault("partition", peers=["b"])
    for source, target in (lab.a, lab.b), (lab.b, lab.a):
        ping = source.run(["busybox", "ping", "-c1", "-W1", target.name], check=False)
        assert "0 packets received" in ping.stdout
    lab.b.fault("heal")
    rping(lab.a, lab.b)
