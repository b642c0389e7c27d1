# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""libfabric, Open MPI, qperf and rsockets. The counters show that each really used RDMA."""

import pytest

from c2lab.guests import converse
from dev import workloads
from probes import carrying, dropping

# mpirun starts its daemon through this instead of ssh.
REMOTE_SHELL = """#!/bin/sh
host=$1
shift
echo "$*" | exec socat -t 600 - "TCP:$host:{port}"
"""


def test_fi_pingpong(lab):
    port = workloads.unused_port()
    command = ["fi_pingpong", "-p", "verbs", "-e", "msg", "-c", "-I", 20, "-S", 65536]
    with carrying(lab, 40 * 65536):
        server = lab.a.serve([*command, "-B", port], "tcp", port)
        result = converse(server, lab.b, [*command, "-P", port, "a"], timeout=60)
    assert "=20" in result.stdout


def test_open_mpi_over_libfabric(lab):
    port = workloads.unused_port()
    lab.b.serve(["socat", "-t600", f"TCP-LISTEN:{port},bind=b", "EXEC:sh,stderr"], "tcp", port)
    script = REMOTE_SHELL.format(port=port)
    for guest in lab.guests:
        guest.run(["sh", "-c", 'echo "$1" >/tmp/remote && chmod +x /tmp/remote', "sh", script])
    command = [
        *("mpirun", "--allow-run-as-root", "--host", "a,b", "--wdir", "/tmp"),
        *("--prtemca", "plm_ssh_agent", "/tmp/remote", "--leave-session-attached"),
        *("--mca", "pml", "cm", "--mca", "mtl", "ofi", "--mca", "btl", "self"),
        *("--mca", "mtl_ofi_provider_include", "verbs;ofi_rxm", "-x", "FI_PROVIDER=verbs,ofi_rxm"),
        *("NPopenmpi", "-i", "-n", 5, "-u", 1 << 20, "-o", "/dev/null"),
    ]
    with carrying(lab, 5 << 20):
        result = lab.a.run(command, timeout=90)
    report = result.stdout + result.stderr
    assert report.count("Integrity check passed") > 30
    assert "failed" not in report


@pytest.mark.reconfigures
def test_qperf(lab):
    tests = [
        *("rc_bw", "rc_bi_bw", "rc_lat", "rc_rdma_read_bw", "rc_rdma_read_lat"),
        *("rc_rdma_write_bw", "rc_rdma_write_lat", "rc_rdma_write_poll_lat"),
        *("rc_compare_swap_mr", "rc_fetch_add_mr", "ver_rc_compare_swap", "ver_rc_fetch_add"),
    ]
    port = workloads.unused_port()
    lab.a.serve(["qperf", "-lp", port], "tcp", port)
    # The server gives out a port before it listens there. Unrefused, an early SYN comes again.
    with dropping(lab.a, "output", f"tcp sport != {port} tcp flags rst"), carrying(lab, 1 << 20):
        command = ["qperf", "a", "-lp", port, "-cm1", "-t", 1, "-to", 30, *tests]
        lines = lab.b.run(command, timeout=120).stdout.splitlines()
    assert [line[:-1] for line in lines if line.endswith(":")] == tests
    assert sum("=" in line for line in lines) == len(tests)


def test_rstream(lab):
    port = workloads.unused_port()
    command = ["rstream", "-p", port, "-T", "verify", "-S", 65536, "-C", 20, "-I", 2]
    with carrying(lab, 80 * 65536):
        server = lab.a.serve(command, "rdma", port)
        result = converse(server, lab.b, [*command, "-s", "a"], timeout=60)
    assert "custom" in result.stdout
