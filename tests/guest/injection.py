# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Gives an adapter a fault, and sees it through to a working device."""

import time

from c2lab import build, faults
from dev import workloads
from probes import counters, eventually

KINDS = [k for k in faults.ADAPTER_KINDS | faults.SLOT_KINDS if k not in ("link-up", "plug")]
RESETS = ("hang", "fatal")
DRIVER_MESSAGES = ["iw_c2 ", "infiniband c2_0"]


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


def start_pair(lab, server, client, port, protocol="rdma"):
    before = counters(lab.a)["rx_messages"]
    lab.a.serve(server, protocol, port)
    process = lab.b.start(client)
    assert eventually(lambda: counters(lab.a)["rx_messages"] > before + 100), process
    return process
