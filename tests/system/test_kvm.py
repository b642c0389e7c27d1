# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Labs under KVM, and on hosts with other kernels, for an ordinary user who has used pip.

TCG emulates AMD's SVM, so a guest can load kvm_amd and hold a whole lab. That runs the code of QEMU
and Linux for KVM, but slowly, and on no real CPU. With two vCPUs the outer guest resets.
"""

import json
import re
import shlex

import pytest

from dev import systems
from newcomer import HOME, VENV

OUTER_LAB = f"""
c2lab up --nodes 1 --device rxe --accel tcg --cpu-model EPYC,+svm,+npt --memory 4G \\
    --package uidmap --share {VENV} --env PATH --env C2_CACHE={HOME}/.cache/c2 --env C2_PATIENCE=30
""".strip()
# The commands give no verdict on a lab that 'up' has started.
VERDICT = "from c2lab import Lab; Lab(name='default', nodes=1, device='rxe').verify()"
AS_NESTED = "env -u LD_AUDIT setpriv --reuid=1234 --regid=1234 --clear-groups".split()
# The inner lab's tree is the outer guest's root, and the build is read-only there.
PREPARE = """
modprobe --all kvm_amd tun
chmod 666 /dev/kvm /dev/net/tun
useradd --uid 1234 nested
ldconfig # a host has its own rdma-core
cd "$C2_CACHE"
mkdir -p trixie /run/upper /run/work
mount --bind / trixie
cp -a /etc /run
rm /run/etc/c2-tree
mount --bind /run/etc /etc
build=$(echo "$PWD"/build-*)
ls "$build" # it is mounted when first used, and not by overlayfs
mount -t overlay -o "lowerdir=$build,upperdir=/run/upper,workdir=/run/work,metacopy=on" c2 "$build"
mount -t tmpfs snapshots "$build/snapshots"
mount -t tmpfs labs "$build/lab"
chown nested .
chown -R nested "$build"
"""
# As in WSL 2.
WITHOUT_NFT_FORWARDING = """
printf 'install nft_%s_netdev false\\n' dup fwd >/etc/modprobe.d/wsl.conf
"""
FUNCTIONS = """
port=7000
serve() {
    port=$((port + 1))
    c2lab run a -- rping -s -a a -p $port "$@" >/dev/null 2>&1 &
    c2lab run a -- c2lab-await-listener rdma $port
}
"""
# Each side in turn has a connection reset under it.
IWARP_FAULTS = """
for node in a b; do
    serve
    c2lab fault $node reset-connections --after 200
    c2lab run b -- rping -c -a a -p $port || true
    wait
done
"""
# On RoCE no event follows that fault, and rping would wait for one. The tutorial's program ends.
ROCE_FAULT = """
c2lab run a -- ./write >/dev/null 2>&1 &
c2lab run a -- c2lab-await-listener rdma 7471
c2lab fault b reset-connections --after 200
c2lab run b -- ./write a hello || true
wait
"""
RPING = """
serve -C 5 -V
c2lab run b -- rping -c -a a -p $port -C 5 -V -v
wait $!
"""
BAD_LINK = """
c2lab fault a latency --milliseconds 300
c2lab fault b partition a
if c2lab run b -- ping -c 1 -W 2 a-eth >/dev/null; then exit 1; fi
c2lab fault b heal
c2lab run b -- ping -c 1 -W 60 a-eth
c2lab fault a heal
"""


class Host:
    """The outer guest."""

    def __init__(self, newcomer):
        self._newcomer = newcomer

    def run(self, script, user=AS_NESTED):
        command = shlex.join([*user, "sh", "-ec", script])
        return self._newcomer.run(f"cd job; c2lab run --timeout 30m a -- {command}")

    def run_as_root(self, script):
        return self.run(script, user=())


@pytest.fixture(scope="module", autouse=True)
def cache(newcomer):
    """The inner lab builds nothing."""
    newcomer.run_action()
    newcomer.run("""
        mkdir -p job
        cc -o job/write c2/Documentation/examples/write.c -lrdmacm -libverbs
    """)


@pytest.fixture(scope="module", params=["Debian 12", "without nft forwarding"])
def host(request, newcomer):
    is_old = request.param == "Debian 12"
    kernel = newcomer.give(systems.kernel_of("bookworm")) if is_old else "default"
    newcomer.run(f"cd job; {OUTER_LAB} --kernel {kernel}")
    try:
        outer = Host(newcomer)
        outer.run_as_root(PREPARE + ("" if is_old else WITHOUT_NFT_FORWARDING))
        yield outer
        assert outer.run("uname -r").startswith("6.1.") == is_old
        assert ("nft_fwd_netdev" in outer.run("lsmod")) == is_old
        newcomer.run(f'cd job; python3 -c "{VERDICT}"')
    finally:
        newcomer.run("c2lab down")


@pytest.mark.parametrize("device, accel", [("c2,classic", "kvm"), ("roce", "auto")])
def test_rping_and_faults_under_kvm(host, device, accel):
    assert "using KVM" in host.run(f"c2lab up --device {device} --accel {accel} --memory 256M")
    if device == "roce":
        report = host.run(FUNCTIONS + ROCE_FAULT + RPING + BAD_LINK)
        assert "failed: Work Request Flushed Error" in report
        assert float(re.search("time=(.*) ms", report)[1]) >= 300
    else:
        report = host.run(FUNCTIONS + IWARP_FAULTS + RPING)
        assert len(re.findall("DISCONNECT EVENT|cq completion failed", report)) >= 2, report
    assert report.count("ping data") == 5
    # The driver's health check would do their work too, but slowly.
    interrupts = host.run("c2lab run b -- grep iw_c2 /proc/interrupts")
    assert sum(int(line.split()[1]) for line in interrupts.splitlines()) >= 20, interrupts
    status = json.loads(host.run("c2lab status --json"))
    assert status["sound"] and status["accelerator"] == "kvm"
    assert int(host.run_as_root("cat /sys/kernel/debug/kvm/exits")) > 1000
