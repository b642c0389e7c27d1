# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Each kind of fault, under each kind of load. The guest must end with a working device."""

import json
import subprocess
import time

import pytest

from lab import build, faults, services, workloads
from lab.paths import CHECKOUT
from lab.steps import LabError
from probes import IBV_WR_SEND, connected, counters, eventually

pytestmark = [pytest.mark.reconfigures, pytest.mark.long]

A = "192.0.2.1"
KINDS = [kind for kind in faults.KINDS if kind not in ("link-up", "plug")]
RESETS = ("hang", "fatal")
# The others leave a connection as it is, unless they meet a command.
END_CONNECTIONS = ("reset-connections", "qp-error", *RESETS, "unplug", "kill")
WITH_CRC = "c2,classic"


@pytest.fixture(autouse=True)
def faults_are_logged(expected_messages):
    expected_messages += ["iw_c2 ", "infiniband c2_0"]


def registration(guest):
    """Return what changes when the RDMA device is registered anew."""
    return guest.run(["stat", "-c", "%i", "/sys/class/infiniband/c2_0/"], check=False).stdout


def inject_and_recover(guest, kind):
    before = registration(guest)
    guest.fault(kind, milliseconds=300 if kind == "delay" else None)
    if kind == "link-down":
        assert eventually(lambda: "PORT_DOWN" in guest.run(["ibv_devinfo"]).stdout)
        guest.fault("link-up")
    elif kind in ("unplug", "kill"):
        guest.fault("plug")
    elif kind in RESETS:
        assert eventually(lambda: registration(guest) not in ("", before), seconds=40)
    elif kind in ("fail-command", "bad-reply"):
        # Either waits for a command, so give it one to meet.
        guest.run([build.PROGRAMS / "verbs_endpoint"], check=False)
    else:
        time.sleep(0.5)
    assert eventually(lambda: "PORT_ACTIVE" in guest.run(["ibv_devinfo"], check=False).stdout)


def assert_works(lab):
    for guest in lab.guests:
        guest.kill_all()
    assert workloads.rping(lab.a, lab.b, count=3).stdout.count("ping data") == 3


def start_pair(lab, server, client, port):
    before = counters(lab.a)["rx_messages"]
    lab.a.serve(server, "rdma", port)
    process = lab.b.start(client)
    assert eventually(lambda: counters(lab.a)["rx_messages"] > before + 100), process
    return process


@pytest.mark.parametrize("kind", KINDS)
def test_under_rping(lab, kind):
    port = workloads.unused_port()
    options = ["-a", "a", "-p", port, "-V", "-S", 4096]
    client = start_pair(lab, ["rping", "-s", *options], ["rping", "-c", *options], port)
    inject_and_recover(lab.a, kind)
    if kind in END_CONNECTIONS and kind != "kill":
        assert eventually(lambda: "DISCONNECT" in str(client) or client.status), client
    assert "data mismatch" not in str(client)
    assert_works(lab)


@pytest.mark.parametrize("kind", KINDS)
def test_under_perftest(lab, kind):
    port = workloads.unused_port()
    command = ["ib_write_bw", "-R", "-F", "-b", "-D", 600, "-f", 0, "-p", port]
    start_pair(lab, command, [*command, "a"], port)
    inject_and_recover(lab.a, kind)
    assert_works(lab)


@pytest.mark.parametrize("kind", KINDS)
def test_under_nvme_no_acknowledged_write_is_lost(lab, kind, expected_messages):
    expected_messages += ["nvme", "I/O error"]
    with services.nvme_target(lab.a, A), services.nvme_disk(lab.b, A) as disk:
        lab.b.run("echo 1 >/sys/class/nvme/nvme0/reconnect_delay")
        before = counters(lab.a)["rx_bytes"]
        fio = lab.b.start([
            *("fio", "--name=verify", f"--filename={disk}", "--size=8m", "--rate=,2m", "--thread"),
            *("--ioengine=libaio", "--iodepth=8", "--direct=1", "--rw=randwrite", "--bs=16k"),
            *("--verify=crc32c", "--verify_state_save=0", "--output-format=json"),
        ])
        assert eventually(lambda: counters(lab.a)["rx_bytes"] > before + (1 << 19))
        inject_and_recover(lab.b, kind)
        (job,) = json.loads(fio.wait(timeout=120).stdout)["jobs"]
        assert job["read"]["io_bytes"] == job["write"]["io_bytes"] == 8 << 20
    assert_works(lab)


@pytest.mark.parametrize("kind", ["reset-connections", "qp-error", "fatal"])
def test_each_request_completes_once(lab, kind):
    server, _ = connected(lab.a, lab.b, workloads.unused_port())
    inject_and_recover(lab.a, kind)
    flushed = [server.completion() for _ in range(4)]
    assert flushed == [f"{number}: Work Request Flushed Error" for number in range(4)]
    assert server.is_quiet()


def test_fault_waits_for_its_count(lab):
    server, client = connected(lab.a, lab.b, workloads.unused_port())
    lab.b.fault("qp-error", after=3)
    for _ in range(2):
        client.do("post", IBV_WR_SEND)
        assert server.completion() == "received 8"
    for _ in range(2):
        client.do("post", IBV_WR_SEND)
    assert client.ask("failed") == "yes"


@pytest.mark.lab(WITH_CRC)
def test_corrupt_crc_is_detected(lab):
    def errors():
        return sum(faults.adapter_status(lab.files, n)["counters"]["crc_errors"] for n in "ab")

    server, client = connected(lab.b, lab.a, workloads.unused_port())
    before = errors()
    lab.a.fault("corrupt-crc")
    client.do("post", IBV_WR_SEND)
    assert server.completion().startswith("0: ")
    assert errors() == before + 1


def test_status_shows_the_adapter_as_json(lab):
    connected(lab.a, lab.b, workloads.unused_port())
    command = ["env", f"C2_LAB={lab.files.name}", CHECKOUT / "tools/c2lab", "status", "--json"]
    adapter = json.loads(subprocess.check_output(command))["guests"]["a"]["adapter"]
    assert adapter.keys() >= {"objects", "connections", "counters"}
    assert adapter["counters"]["rx_bytes"] == counters(lab.a)["rx_bytes"]


def test_plug_needs_an_empty_slot(lab):
    with pytest.raises(LabError, match="has a working adapter"):
        lab.a.fault("plug")
