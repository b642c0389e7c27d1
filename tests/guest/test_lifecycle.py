# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Processes, the driver and whole guests come and go."""

import re

import pytest

import storage
from c2lab.control.agent import LAB_FAILURE
from c2lab.system import build
from dev import workloads
from injection import start_rping
from probes import connected, drop_cq_pool, eventually, is_roce, long, resources, rping_has_ended

pytestmark = pytest.mark.reconfigures

all_levels = pytest.mark.lab("roce", "c2", "classic")

UNBIND = "cd /sys/bus/pci/drivers/iw_c2; echo 0000:* >unbind"
RELOAD = "rmmod iw_c2; c2lab-setup"
# Linux shuts the devices of the root and of the agent down while programs still use them.
AT_SHUTDOWN = ["virtio_fs_enqueue_req() failed", "failed add_buf"]


def learns_of_the_end(rping, witness, events=("RDMA_CM_EVENT_DISCONNECTED",)):
    """rping may exit on a failed completion before it has read rdma_cm's event.

    So the witness, an idle connection that shares rping's fate, must get that event.
    """
    assert witness.ask("event") in events
    assert eventually(lambda: rping_has_ended(rping)), rping
    print(rping)


def pinned_pages(guest):
    counts = dict(map(str.split, guest.run(["cat", "/proc/vmstat"]).stdout.splitlines()))
    return int(counts["nr_foll_pin_acquired"]) - int(counts["nr_foll_pin_released"])


@all_levels
@pytest.mark.parametrize("victim", [0, 1], ids=["server", "client"])
def test_killed_process_leaks_nothing(lab, victim):
    def holdings():
        counts = [resources(guest) | {"pinned": pinned_pages(guest)} for guest in lab.guests]
        return [{kind: count for kind, count in each.items() if count} for each in counts]

    # Linux's connection manager has these on a RoCE port.
    lasting = {"pd": 1, "cq": 1, "qp": 1} if is_roce(lab) else {}
    for guest in lab.guests:
        drop_cq_pool(guest)
    processes = start_rping(lab, size=65535)
    assert pinned_pages(lab.guests[victim]) > 0
    witnesses = connected(lab.a, lab.b, workloads.unused_port())
    processes[victim].close()
    witnesses[victim].close()
    learns_of_the_end(processes[1 - victim], witnesses[1 - victim])
    witnesses[1 - victim].close()
    assert eventually(lambda: holdings() == [lasting] * 2), holdings()
    workloads.rping(lab.a, lab.b)


@all_levels
@pytest.mark.parametrize("rounds", [2, long(20)])
def test_driver_reloads(lab, rounds):
    for _ in range(rounds):
        lab.a.run(RELOAD)
        workloads.rping(lab.a, lab.b, count=3)


@all_levels
def test_device_is_removed_under_rping(lab):
    watcher = lab.b.start(["stdbuf", "-oL", "ibv_asyncwatch"])
    assert "async event FD" in watcher.read_line()
    _, witness = connected(lab.a, lab.b, workloads.unused_port())
    _, client = start_rping(lab, size=65535)
    lab.b.run(UNBIND)
    assert lab.b.run(["ls", "/sys/class/infiniband"]).stdout == ""
    assert eventually(lambda: "IBV_EVENT_DEVICE_FATAL" in str(watcher)), watcher
    # The driver closes its connections while Linux tells their owners of the removal.
    events = ("RDMA_CM_EVENT_DISCONNECTED", "RDMA_CM_EVENT_DEVICE_REMOVAL")
    learns_of_the_end(client, witness, events)
    lab.b.kill_all()
    lab.b.run(RELOAD)
    workloads.rping(lab.a, lab.b)


@all_levels
def test_removal_reaches_a_listener(lab):
    port = workloads.unused_port()
    server = lab.a.serve(["rping", "-s", "-a", "a", "-p", port], "rdma", port)
    lab.a.run(UNBIND)
    assert eventually(lambda: "device removal" in str(server)), server
    lab.a.kill_all()
    lab.a.run(RELOAD)


@pytest.mark.lab("c2")
def test_listener_whose_port_tcp_took_during_a_reload_suffers_alone(lab, expected_messages):
    expected_messages += ["iw_c2 "]
    port = workloads.unused_port()
    waiting = lab.a.serve(["rping", "-s", "-p", port, "-C", 1], "rdma", port)
    lab.a.run("rmmod iw_c2")
    squatter = lab.a.serve(["socat", "-u", f"TCP-LISTEN:{port}", "-"], "tcp", port)
    lab.a.run(["c2lab-setup"])
    workloads.rping(lab.a, lab.b, count=3)
    assert waiting.status is None and squatter.status is None


@pytest.mark.lab("roce", "c2")
def test_removal_overtakes_the_last_cm_id(lab):
    """The remover preempts rdma_cm as soon as that wakes it, with a GID still to be put."""
    preempt = "/sys/kernel/debug/sched/preempt"
    model = re.search(r"\((\w+)\)", lab.a.run(f"cat {preempt}", check=False).stdout)
    if not model:
        pytest.skip("this kernel's preemption model is fixed")
    port = workloads.unused_port()
    server = lab.a.serve(["rping", "-s", "-a", "a", "-p", port], "rdma", port)
    lab.a.run(f"echo full >{preempt}")
    lab.a.run(["chrt", "--fifo", 50, "sh", "-c", UNBIND])
    lab.a.run(f"echo {model[1]} >{preempt}")
    assert eventually(lambda: "device removal" in str(server)), server
    lab.a.kill_all()
    lab.a.run(RELOAD)


@pytest.mark.lab("roce", long("c2"))
@pytest.mark.medium
def test_device_is_removed_under_an_nfs_mount(lab, expected_messages):
    expected_messages += ["NFSD: ", "rpcrdma: ", "nfs: server"]
    with storage.nfs_server(lab.a), storage.nfs_mount(lab.b, "192.0.2.1") as directory:
        lab.b.run(f"echo before >{directory}/file")
        lab.b.run(UNBIND)
        assert lab.b.run(["ls", "/sys/class/infiniband"]).stdout == ""
        lab.b.run(RELOAD)
        lab.b.run(f"echo after >>{directory}/file", timeout=120)
        assert lab.a.run(["cat", "/tmp/export/file"]).stdout == "before\nafter\n"


def reboot(_):
    return "reboot -f"


def kexec(lab):
    """Nothing resets the adapter in between."""
    initramfs = (lab.files.runtime / "initramfs.cpio").resolve()
    return f"kexec --force --reuse-cmdline --initrd={initramfs} /boot/vmlinuz-$(uname -r)"


@pytest.mark.lab("c2", long("classic"))
@pytest.mark.parametrize("way", [reboot, long(kexec)])
@pytest.mark.medium
def test_guest_reboots_in_mid_transfer(lab, way, expected_messages):
    expected_messages += AT_SHUTDOWN
    lab.findings(clear=True)
    boot = ["cat", "/proc/sys/kernel/random/boot_id"]
    before = lab.a.run(boot).stdout
    _, witness = connected(lab.a, lab.b, workloads.unused_port())
    _, client = start_rping(lab, size=65535)
    assert lab.a.run(way(lab), check=False).status == LAB_FAILURE
    assert lab.a.run(boot, timeout=120).stdout != before
    learns_of_the_end(client, witness)
    assert "destroyed-object" not in [finding.kind for finding in lab.findings()]
    workloads.rping(lab.a, lab.b, count=3)


@pytest.mark.lab(long("c2"), long("classic"))
def test_ethernet_works_through_bounce_buffers(lab, expected_messages):
    expected_messages += ["DMA is not coherent", *AT_SHUTDOWN]
    lab.a.run(kexec(lab) + " --append=swiotlb=force", check=False)
    assert "swiotlb=force" in lab.a.run(["cat", "/proc/cmdline"], timeout=120).stdout
    port = workloads.unused_port()
    server = lab.a.serve(f"socat -u TCP-LISTEN:{port} - | md5sum", "tcp", port)
    lab.b.run(f"seq 500000 | socat -u - TCP:a-eth:{port}")
    assert server.wait().stdout == lab.b.run("seq 500000 | md5sum").stdout
    assert " 0% packet loss" in lab.b.run("ping -f -c 2000 a-eth").stdout
    # A process and the adapter would each see their own copy of a region.
    refused = lab.a.run([build.PROGRAMS / "verbs_endpoint"], check=False)
    assert "ibv_reg_mr: Operation not supported" in refused.stderr
    lab.a.run(reboot(lab), check=False)
    assert "swiotlb" not in lab.a.run(["cat", "/proc/cmdline"], timeout=120).stdout
