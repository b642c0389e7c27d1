# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""conda-forge's builds, which bring their own rdma-core. No variable is set for them."""

import re

import pytest

from c2lab import Lab
from dev import conda, workloads

pytestmark = pytest.mark.usefixtures("conda_forge")


@pytest.fixture(scope="module")
def lab():
    with Lab(shares=[conda.PROGRAM.parent], strict=True) as lab:
        yield lab


@pytest.mark.parametrize("package", ["rdma-core=28.9", "rdma-core=53", "rdma-core"])
def test_the_pingpong_of_its_oldest_and_newest_rdma_core(lab, package):
    programs = conda.ensure(package) / "bin"
    before = lab.a.counters()["rx_bytes"]
    workloads.pingpong(lab.a, lab.b, [programs / "ibv_rc_pingpong", "-g", 1], 50)
    assert lab.a.counters()["rx_bytes"] - before >= 50 * 4096
    assert "PORT_ACTIVE" in lab.a.run([programs / "ibv_devinfo", "-v"]).stdout


def test_ucx_perftest_moves_rdma_bytes_and_has_findings(lab):
    perftest = conda.ensure("ucx") / "bin/ucx_perftest"

    def server_and_client(rounds):
        command = [perftest, "-p", workloads.unused_port()]
        server = lab.a.serve(command, "tcp", command[-1])
        return server, [*command, "a", "-t", "tag_bw", "-s", 1 << 20, "-n", rounds, "-w", 10]

    before = lab.a.counters()["rx_bytes"]
    server, client = server_and_client(100)
    result = workloads.converse(server, lab.b, client, timeout=90)
    assert re.search(r"^Final: +100 ", result.stdout, re.MULTILINE), result.stdout
    assert lab.a.counters()["rx_bytes"] - before >= 100 << 20

    lab.findings(clear=True)
    server, client = server_and_client(10**7)
    lab.b.fault("qp-error", after=3000)
    assert lab.b.run(client, check=False, timeout=90).status
    server.close()
    found = [each for each in lab.findings(clear=True) if each.program == str(perftest)]
    modules = {frame.module for each in found for place in each.places for frame in place.frames}
    assert any(module.startswith(str(perftest.parents[1])) for module in modules), found
