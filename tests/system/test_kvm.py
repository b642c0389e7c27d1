# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Labs under KVM, on any host.

TCG emulates AMD's SVM, so a guest can load kvm_amd and hold a whole lab. That runs the code of QEMU
and Linux for KVM, but slowly, and on no real CPU. With two vCPUs the outer guest resets.
"""

import json
import re
import subprocess

import pytest

from c2lab import Lab
from c2lab.base.paths import BUILD, CACHE, CHECKOUT, TREE

SECONDS = 1800
WRITE = BUILD / "tutorial-write"
# The inner lab's tree is the outer guest's root, and the build is read-only there.
PREPARE = f"""
modprobe --all kvm_amd tun
mkdir -p '{TREE}'
mount --bind / '{TREE}'
mkdir /run/upper /run/work
mount -t overlay -o 'lowerdir={BUILD},upperdir=/run/upper,workdir=/run/work' build '{BUILD}'
mount -t tmpfs labs '{BUILD}/lab'
"""
FUNCTIONS = """
c2lab() { "$LAB" "$@"; }
port=7000
serve() {
    port=$((port + 1))
    c2lab run a -- rping -s -a a -p $port "$@" >&2 &
    c2lab run a -- c2lab-await-listener rdma $port
}
"""
# Each side in turn has a connection reset under it.
IWARP_FAULTS = """
for node in a b; do
    serve
    c2lab fault $node reset-connections --after 200
    c2lab run b -- rping -c -a a -p $port 2>&1 || true
    wait
done
"""
# On RoCE no event follows that fault, and rping would wait for one. The tutorial's program ends.
ROCE_FAULT = f"""
c2lab run a -- '{WRITE}' >&2 &
c2lab run a -- c2lab-await-listener rdma 7471
c2lab fault b reset-connections --after 200
c2lab run b -- '{WRITE}' a hello 2>&1 || true
wait
"""
RPING = """
serve -C 5 -V
c2lab run b -- rping -c -a a -p $port -C 5 -V -v
wait $!
"""


@pytest.mark.parametrize("device, accel", [("c2,classic", "kvm"), ("roce", "auto")])
def test_rping_and_a_fault_under_kvm(device, accel):
    c2lab = CHECKOUT / "tools/c2lab"
    variables = {"C2_CACHE": str(CACHE), "C2_PATIENCE": "30", "LAB": str(c2lab)}
    host = {"accel": "tcg", "cpu_model": "EPYC,+svm,+npt", "memory": "3G", "env": variables}
    with Lab(nodes=1, strict=True, **host) as outer:
        outer.a.run(PREPARE)
        up = [c2lab, "up", "--device", device, "--accel", accel, "--memory", "512M"]
        assert "using KVM" in outer.a.run(up, SECONDS).stderr
        if device == "roce":
            source = CHECKOUT / "Documentation/examples/write.c"
            subprocess.run(["cc", "-o", WRITE, source, "-lrdmacm", "-libverbs"], check=True)
            report = outer.a.run(FUNCTIONS + ROCE_FAULT + RPING, SECONDS).stdout
            assert "failed: Work Request Flushed Error" in report
        else:
            report = outer.a.run(FUNCTIONS + IWARP_FAULTS + RPING, SECONDS).stdout
            assert len(re.findall("DISCONNECT EVENT|cq completion failed", report)) >= 2, report
        assert report.count("ping data") == 5
        status = json.loads(outer.a.run([c2lab, "status", "--json"], SECONDS).stdout)
        assert status["sound"] and status["accelerator"] == "kvm"
        assert int(outer.a.run("cat /sys/kernel/debug/kvm/exits").stdout) > 1000
