# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Correct programs pass under --check and --shuffle, and have no hazard."""

import pytest

import storage
import test_c2link
from c2lab.findings import to_text
from dev import services, workloads
from probes import ROCE, c2lab, carrying

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("checked")]
on_both_ports = pytest.mark.lab("c2", ROCE)

A = "192.0.2.1"
SEEDS = [None, *range(1, 11)]


def under_each_seed(lab, workload, real_hazard=None):
    """Return the errors that were found."""
    for seed in SEEDS:
        print(f"--check --shuffle {seed}")
        lab.set_checks(check=True, shuffle=seed)
        workload()
        hazards = [finding for finding in lab.findings() if finding.severity == "hazard"]
        assert all(hazard.kind == real_hazard for hazard in hazards), to_text(hazards)
    print(to_text(errors := lab.findings()))
    return errors


@on_both_ports
def test_rping(lab):
    assert not under_each_seed(lab, lambda: workloads.rping(lab.a, lab.b, count=20, size=4096))


@on_both_ports
@pytest.mark.reconfigures
def test_nvme(lab):
    def connect_and_verify():
        with services.nvme_disk(lab.b, A) as disk:
            storage.verify_with_fio(lab.b, disk)

    with services.nvme_target(lab.a, A):
        assert not under_each_seed(lab, connect_and_verify)


@on_both_ports
@pytest.mark.reconfigures
def test_nfs(lab, expected_messages):
    def mount_and_verify():
        with storage.nfs_mount(lab.b, A) as directory:
            storage.verify_with_fio(lab.b, f"{directory}/data")

    expected_messages.append("NFSD: ")
    with storage.nfs_server(lab.a):
        assert not under_each_seed(lab, mount_and_verify)


@pytest.mark.lab(ROCE)
def test_mpi_over_ucx(lab):
    def run_job():
        command = ["mpirun", "--mca", "pml", "ucx", "--host", "a,b", "NPopenmpi", "-i", "-n", 3]
        with carrying(lab, 3 << 20):
            result = lab.a.run([*command, "-u", 1 << 20, "-o", "/dev/null"], timeout=180)
        report = result.stdout + result.stderr
        assert report.count("Integrity check passed") > 30 and "failed" not in report

    assert not under_each_seed(lab, run_job)


@on_both_ports
def test_the_tests_of_c2link(lab):
    """These tests provoke errors, by calling closed ports and by cutting connections.

    One of them sends all the private data that the port takes, which on iWARP is too much for RoCE.
    """
    hazard = None if lab.config.devices[0].speaks_roce else "private-data"
    under_each_seed(lab, lambda: test_c2link.run_common_tests(lab.b, lab.a), hazard)


@on_both_ports
def test_perftest_really_overwrites_its_messages(lab):
    """Receives for 1,000 messages are posted at once, all into one buffer (quirks.md)."""
    workloads.perftest(lab.a, lab.b, ["ib_send_bw", "-R", "-s", 8192, "-n", 1000])
    print(to_text(found := lab.findings()))
    kinds = {"overlapping-receives"}
    if not lab.config.devices[0].speaks_roce:
        # It rewrites a credit that is on its way.
        kinds.add("buffer-changed")
    assert {(each.node, each.kind) for each in found} == {("a", kind) for kind in kinds}
    assert c2lab(lab, "report").returncode == 1
    assert c2lab(lab, "report", "--suppress", ",".join(kinds)).returncode == 0
