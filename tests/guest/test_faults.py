# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Each kind of fault, under each kind of load. The guest must end with a working device."""

import json

import pytest

from c2lab.base.steps import LabError
from c2lab.control import faults
from dev import services, workloads
from injection import KINDS, MAY_REMOVE_THE_DEVICE, RESETS, assert_works, inject_and_recover
from injection import messages_of, start_pair
from probes import IBV_WR_SEND, ROCE, c2lab, connected, counters, dropping, eventually
from probes import rping_has_ended

pytestmark = pytest.mark.reconfigures
LONG = pytest.mark.long

A = "192.0.2.1"
END_CONNECTIONS = ("reset-connections", "qp-error", "corrupt-crc", *RESETS, "unplug", "kill")
LEAVE_CONNECTIONS = ("link-down", "delay", "fail-command", "lose-interrupt")
NVME_MESSAGES = ["nvme", "I/O error"]


@pytest.fixture(autouse=True)
def faults_are_logged(expected_messages, request):
    expected_messages += messages_of(request.node.callspec.params.get("kind"))


def long_but(short, kinds):
    return [pytest.param(kind, marks=[] if kind in short else [LONG]) for kind in kinds]


def assert_traffic_goes_on(lab, client):
    before = counters(lab.a)["rx_messages"]
    assert eventually(lambda: counters(lab.a)["rx_messages"] > before + 100), client
    assert client.status is None, client


@LONG
@pytest.mark.parametrize("kind", KINDS)
def test_under_rping(lab, kind):
    port = workloads.unused_port()
    options = ["-a", "a", "-p", port, "-V", "-S", 4096]
    client = start_pair(lab, ["rping", "-s", *options], ["rping", "-c", *options], port)
    inject_and_recover(lab.a, kind)
    if kind in LEAVE_CONNECTIONS:
        assert_traffic_goes_on(lab, client)
    elif kind in END_CONNECTIONS:
        assert eventually(lambda: rping_has_ended(client), seconds=60), client
    assert "data mismatch" not in str(client)
    assert_works(lab)


@LONG
@pytest.mark.parametrize("kind", KINDS)
def test_under_perftest(lab, kind):
    port = workloads.unused_port()
    command = ["ib_write_bw", "-R", "-F", "-b", "-D", 600, "-f", 0, "-p", port]
    # perftest's client may call before its server listens. Unrefused, an early SYN comes again.
    with dropping(lab.a, "output", "tcp flags rst"):
        client = start_pair(lab, command, [*command, "a"], port)
    inject_and_recover(lab.a, kind)
    if kind in LEAVE_CONNECTIONS:
        assert_traffic_goes_on(lab, client)
    elif kind in END_CONNECTIONS:
        result = client.wait(check=False)
        assert result.status and "Completion with error" in result.stderr, client
    assert_works(lab)


@pytest.mark.lab(ROCE)
@pytest.mark.parametrize("kind", KINDS)
def test_under_perftest_on_roce(lab, kind):
    """The retries last for 8.6 s. A packet with a bad ICRC is only dropped, and sent again.

    With a deep queue, the adapters would take the cores that the guests need for the test's checks.
    """
    port = workloads.unused_port()
    depth = ["-t", 4, "-s", 16384]
    command = ["ib_write_bw", "-F", "-b", *depth, "-u", 18, "-D", 600, "-f", 0, "-p", port]
    client = start_pair(lab, command, [*command, "a"], port, "tcp")
    errors = sum(counters(guest)["icrc_errors"] for guest in lab.guests)
    inject_and_recover(lab.a, kind)
    if kind in (*LEAVE_CONNECTIONS, "corrupt-crc"):
        assert_traffic_goes_on(lab, client)
        errors += kind == "corrupt-crc"
        assert sum(counters(guest)["icrc_errors"] for guest in lab.guests) == errors
    elif kind in END_CONNECTIONS:
        result = client.wait(check=False)
        assert result.status and "Completion with error" in result.stderr, client
    assert_works(lab)


def fio(disk, *options):
    return [
        *("fio", "--name=verify", f"--filename={disk}", "--thread", "--output-format=json"),
        *("--ioengine=libaio", "--direct=1", "--bs=16k", "--verify=crc32c"),
        *("--verify_state_save=0", *options),
    ]


def start_writing(lab, command):
    before = counters(lab.a)["rx_bytes"]
    process = lab.b.start(command)
    assert eventually(lambda: counters(lab.a)["rx_bytes"] > before + (1 << 19))
    return process


def job_of(result):
    (job,) = json.loads(result.stdout[result.stdout.index("{"):])["jobs"]
    return job


@pytest.mark.lab("c2", ROCE)
@pytest.mark.parametrize("kind", long_but(["fatal"], KINDS))
def test_under_nvme(lab, kind, expected_messages):
    """Linux may delete the disk of a host whose device goes, so such faults strike the target.

    Only a target on the wildcard address listens again on the device that comes back.
    """
    expected_messages += NVME_MESSAGES
    with services.nvme_target(lab.a, "0.0.0.0"), services.nvme_disk(lab.b, A) as disk:
        lab.b.run("echo 1 >/sys/class/nvme/nvme0/reconnect_delay")
        options = ["--rw=randwrite", "--size=8m", "--rate=,2m", "--iodepth=8"]
        writer = start_writing(lab, fio(disk, *options))
        inject_and_recover(lab.a if kind in MAY_REMOVE_THE_DEVICE else lab.b, kind)
        job = job_of(writer.wait(timeout=120))
        assert job["read"]["io_bytes"] == job["write"]["io_bytes"] == 8 << 20
    assert_works(lab)


@LONG
@pytest.mark.parametrize("kind", ["cq-overrun", "fatal", "kill"])
def test_nvme_host_that_loses_its_device_keeps_what_was_acknowledged(lab, kind, expected_messages):
    expected_messages += NVME_MESSAGES
    with services.nvme_target(lab.a, A):
        with services.nvme_disk(lab.b, A) as disk:
            # A host that has let go of the device before its removal would reconnect (quirks.md).
            lab.b.run("echo 0 >/sys/class/nvme/nvme0/ctrl_loss_tmo")
            lab.a.run("dd if=/dev/zero of=/dev/ram0 bs=1M count=16 oflag=direct")
            writer = start_writing(lab, fio(disk, "--rw=write", "--size=16m", "--rate=,256k"))
            inject_and_recover(lab.b, kind)
            job = job_of(writer.wait(timeout=120, check=False))
        acknowledged = job["write"]["io_bytes"]
        assert job["error"] and acknowledged
        with services.nvme_disk(lab.b, A) as disk:
            check = job_of(lab.b.run(fio(disk, "--rw=read", f"--size={acknowledged}")))
        assert check["read"]["io_bytes"] == acknowledged
    assert_works(lab)


@pytest.mark.lab("c2", ROCE)
@pytest.mark.parametrize(
    "kind",
    long_but(
        ["hang", "unplug", "kill"], ["reset-connections", "qp-error", *RESETS, "unplug", "kill"]
    ),
)
def test_each_request_completes_once(lab, kind):
    """The fault strikes b, since later tests reboot a, which a killed adapter would not allow."""
    server, _ = connected(lab.b, lab.a, workloads.unused_port())
    inject_and_recover(lab.b, kind)
    flushed = [server.completion() for _ in range(4)]
    assert flushed == [f"{number}: Work Request Flushed Error" for number in range(4)]
    assert server.is_quiet()
    assert_works(lab)


@LONG
def test_fault_waits_for_its_count(lab):
    server, client = connected(lab.a, lab.b, workloads.unused_port())
    lab.b.fault("qp-error", after=3)
    for _ in range(2):
        client.do("post", IBV_WR_SEND)
        assert server.completion() == "received 8"
    for _ in range(2):
        client.do("post", IBV_WR_SEND)
    assert client.ask("failed") == "yes"


@LONG
def test_corrupt_crc_is_detected(lab):
    def errors():
        return sum(faults.adapter_status(lab.files, n)["counters"]["crc_errors"] for n in "ab")

    server, client = connected(lab.b, lab.a, workloads.unused_port())
    before = errors()
    lab.b.fault("corrupt-crc")
    client.do("post", IBV_WR_SEND)
    assert server.completion().startswith("0: ")
    assert errors() == before + 1


@LONG
def test_status_shows_the_adapter_as_json(lab):
    connected(lab.a, lab.b, workloads.unused_port())
    status = json.loads(c2lab(lab, "status", "--json", check=True).stdout)
    adapter = status["guests"]["a"]["adapter"]
    assert adapter.keys() >= {"objects", "connections", "counters"}
    assert adapter["counters"]["rx_bytes"] == counters(lab.a)["rx_bytes"]


@LONG
def test_plug_needs_an_empty_slot(lab):
    with pytest.raises(LabError, match="has a working adapter"):
        lab.a.fault("plug")
