# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A guest routes the TCP that its adapter has received in frames of many segments."""

import re

import pytest

from probes import ROCE

PORT = 5001
SIZE = 1 << 18
# Linux cuts the frames up again, at every sort of distance from the ends of the receive buffers.
SEGMENT_SIZES = sorted({*range(1290, 1461), *range(88, 1290, 61)})

RECEIVER = f"""
import random, socket
expected = random.Random(1).randbytes({SIZE})
listener = socket.create_server(("", {PORT}))
print("ready", flush=True)
while True:
    with listener.accept()[0] as peer:
        intact = peer.recv({SIZE}, socket.MSG_WAITALL) == expected
        peer.send(b"y" if intact else b"n")
"""

SENDER = f"""
import random, socket
data = random.Random(1).randbytes({SIZE})
for size in {SEGMENT_SIZES}:
    with socket.socket() as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, size)
        peer.connect(("203.0.113.2", {PORT}))
        peer.sendall(data)
        assert peer.recv(1) == b"y", size
"""


@pytest.mark.long
@pytest.mark.reconfigures
@pytest.mark.lab("c2", ROCE)
@pytest.mark.parametrize("mtu", [1500, 9000])
def test_to_a_link_without_tso(lab, mtu):
    usual_mtu = int(lab.b.run("cat /sys/class/net/eth0/mtu").stdout)
    lab.b.run(f"""
        ip link set eth0 mtu {mtu}
        ip netns add far
        ip link add near type veth peer name far netns far
        ethtool -K near tso off
        ip address add 203.0.113.1/24 dev near
        ip link set near up
        ip -n far address add 203.0.113.2/24 dev far
        ip -n far link set far up
        ip -n far route add default via 203.0.113.1
        echo 1 >/proc/sys/net/ipv4/ip_forward
        nft add table ip test
        nft add chain ip test forward '{{ type filter hook forward priority 0; }}'
        nft add rule ip test forward meta length gt 10000 counter
    """)
    lab.a.run("ip route add 203.0.113.0/24 via 192.0.2.2")
    receiver = lab.b.start(["ip", "netns", "exec", "far", "python3", "-c", RECEIVER])
    assert receiver.read_line() == "ready"
    lab.a.run(["python3", "-c", SENDER], timeout=120)
    counted = re.search(r"packets (\d+)", lab.b.run("nft list table ip test").stdout)
    assert int(counted[1]) > len(SEGMENT_SIZES), "too few frames have spanned buffers"

    receiver.close()
    lab.a.run("ip route delete 203.0.113.0/24")
    lab.b.run(f"""
        echo 0 >/proc/sys/net/ipv4/ip_forward
        nft delete table ip test
        ip link delete near
        ip netns delete far
        ip link set eth0 mtu {usual_mtu}
    """)
