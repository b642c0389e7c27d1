# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The host's own TCP between two namespaces, which is about the pace of siw under KVM."""

import json
import os
import re

from c2lab.base.steps import output

# Runs a server and a client on the two ends of a veth pair, each on a CPU of its own.
_SCRIPT = """
server=$1 client=$2
mount -t tmpfs tmpfs /run
ip netns add far
ip link add near mtu 9000 type veth peer name far mtu 9000 netns far
ip address add 192.0.2.2/24 dev near
ip link set near up
ip -n far address add 192.0.2.1/24 dev far
ip -n far link set far up
ip netns exec far taskset --cpu-list "$3" $server >/dev/null &
trap "kill $!" EXIT
for _ in $(seq 50); do [ -n "$(ss -N far -Hltn)" ] || sleep 0.1; done
taskset --cpu-list "$4" $client
"""


def _run(server: str, client: str) -> str:
    cpus = os.sched_getaffinity(0)
    script = ["sh", "-ec", _SCRIPT, "sh", server, client, str(min(cpus)), str(max(cpus))]
    return output(["unshare", "--net", "--mount", *script])


def latency() -> list[float]:
    report = _run("sockperf server --tcp", "sockperf ping-pong --tcp -i 192.0.2.1 -m 64 -t 1")
    percentiles = dict(re.findall(r"percentile (\d+)\.000 = *([\d.]+)", report))
    return [float(percentiles["50"]), float(percentiles["99"])]


def bandwidth(size: int) -> list[float]:
    report = _run("iperf3 -s", f"iperf3 -c 192.0.2.1 -l {size} -t 1 --json")
    return [json.loads(report)["end"]["sum_received"]["bits_per_second"] / 8 / 2**20]
