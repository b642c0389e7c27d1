# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The measurements. Each runs once and returns its figures by name."""

import json
import re
import time
from collections.abc import Callable, Sequence

from c2lab import build
from c2lab.config import MTU
from c2lab.guests import converse
from c2lab.steps import LabError, output

from .. import services, workloads
from .subject import RXE, Subject

Figures = dict[str, float]

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PLOT_SIZES = (64, KIB, 8 * KIB, 64 * KIB, MIB)
IDLE_QPS = 4000
CREATED_QPS = 4096
REGISTERED_MIB = 512
# With 100, cmtime cannot create its QPs on siw.
_CONNECTIONS = 64

# Runs a server and a client on the two ends of a veth pair, beside some busy threads.
_HOST_TCP = """
server=$1 client=$2 busy=$3
mount -t tmpfs tmpfs /run
ip netns add far
ip link add near mtu 9000 type veth peer name far mtu 9000 netns far
ip address add 192.0.2.2/24 dev near
ip link set near up
ip -n far address add 192.0.2.1/24 dev far
ip -n far link set far up
ip netns exec far $server >/dev/null &
children=$!
trap 'kill $children' EXIT
for _ in $(seq 50); do [ -n "$(ss -N far -Hltn)" ] || sleep 0.1; done
for _ in $(seq "$busy"); do
    timeout 20 sh -c 'while :; do :; done' &
    children="$children $!"
done
$client
"""


def _perftest(subject: Subject, program: str, size: int, *options: object) -> list[float]:
    events = ["-e"] if subject.setting.events and "write" not in program else []
    # On RoCE perftest needs no rdma_cm, with which it loses races while it connects.
    connection = [] if "-x" in options else ["-x", 1] if subject.speaks_roce else ["-R"]
    command = [program, "-s", size, *connection, *options, *events]
    timeout = 120 if "-q" in options else 20
    report = workloads.perftest(subject.lab.a, subject.lab.b, command, timeout).stdout
    return workloads.perftest_rows(report)[size]


def latency(verb: str, size: int, options: Sequence[object], subject: Subject) -> Figures:
    iterations = min(5000 if subject.emulated else 500, max(20, 16 * MIB // size))
    row = _perftest(subject, f"ib_{verb}_lat", size, "-n", iterations, *options)
    return {f"{verb}_latency_{size}": row[3], f"{verb}_p99_{size}": row[6]}


def _stream_length(size: int, subject: Subject) -> int:
    """About a second's worth of messages."""
    return min(500_000, 2 * GIB // size) if subject.emulated else min(5000, 32 * MIB // size)


def bandwidth(verb: str, size: int, subject: Subject) -> Figures:
    row = _perftest(subject, f"ib_{verb}_bw", size, "-N", "-n", _stream_length(size, subject))
    return {f"{verb}_bandwidth_{size}": row[2], f"{verb}_rate_{size}": row[3] * 1000}


def at_mtu_1500(measure: Callable[[Subject], Figures], subject: Subject) -> Figures:
    def set_mtu(mtu: int) -> None:
        for guest in subject.lab.guests:
            guest.run(f"ip link set eth0 mtu {mtu}")

    set_mtu(1500)
    try:
        return measure(subject)
    finally:
        set_mtu(MTU)


def with_loss(measure: Callable[[Subject], Figures], subject: Subject) -> Figures:
    for guest in subject.lab.guests:
        guest.fault("loss", percent=1)
    try:
        return measure(subject)
    finally:
        for guest in subject.lab.guests:
            guest.fault("loss", percent=0)


def with_check(measure: Callable[[Subject], Figures], subject: Subject) -> Figures:
    subject.lab.set_checks(check=True)
    try:
        return measure(subject)
    finally:
        subject.lab.set_checks()


def _ucx_perftest(subject: Subject, test: str, size: int, count: int) -> list[float]:
    """Return the figures of its last line, which begin with the number of iterations."""
    port = workloads.unused_port()
    # UCX works on rxe only with these.
    for_rxe = ["UCX_IB_GID_INDEX=0", "UCX_UD_VERBS_ETH_DGID_CHECK=n"] * (subject.name == RXE)
    command = ["env", "UCX_TLS=rc", *for_rxe, "ucx_perftest", "-P", 0, "-p", port]
    client = [*command, "a", "-t", test, "-s", size, "-n", count, "-w", count // 10]
    server = subject.lab.a.serve(command, "tcp", port)
    report = converse(server, subject.lab.b, client, timeout=60).stdout
    if not (final := re.search(r"^Final:(.*)", report, re.MULTILINE)):
        raise LabError(f"no figure from ucx_perftest:\n{report}")
    return list(map(float, final[1].split()))


def ucx_latency(subject: Subject) -> Figures:
    count = 5000 if subject.emulated else 500
    return {"ucx_latency": _ucx_perftest(subject, "tag_lat", 8, count)[1]}


def ucx_bandwidth(subject: Subject) -> Figures:
    count = _stream_length(MIB, subject)
    return {"ucx_bandwidth": _ucx_perftest(subject, "tag_bw", MIB, count)[5]}


def cpu_cost(subject: Subject) -> Figures:
    """The difference between a long run and a short one leaves perftest's start-up out."""

    def cost(iterations: int) -> float:
        before = subject.cpu_seconds()
        _perftest(subject, "ib_write_bw", MIB, "-N", "-n", iterations)
        return subject.cpu_seconds() - before

    length = _stream_length(MIB, subject)
    return {"cpu": (cost(5 + length) - cost(5)) / (length * MIB / GIB)}


def nvme(subject: Subject) -> Figures:
    lab, address = subject.lab, subject.lab.config.nodes[0].rdma_address
    with services.nvme_target(lab.a, address), services.nvme_disk(lab.b, address) as disk:
        command = [
            *("fio", f"--filename={disk}", "--thread", "--ioengine=libaio", "--direct=1"),
            *("--time_based", "--runtime=2", "--output-format=json", "--stonewall"),
            *("--name=random", "--rw=randread", "--bs=4k", "--iodepth=16"),
            *("--name=sequential", "--rw=read", "--bs=1m", "--iodepth=4"),
        ]
        random, sequential = (job["read"] for job in json.loads(lab.b.run(command).stdout)["jobs"])
    return {"nvme_random": random["iops"], "nvme_sequential": sequential["bw"] / KIB}


def connections(subject: Subject) -> Figures:
    # cmtime wants one port for both TCP and RDMA, which iWARP cannot give on one address. With a
    # name that has both, its TCP takes IPv4 and its RDMA IPv6. rxe is quicker on IPv4.
    return _cmtime(subject, "a" if subject.speaks_roce else "a-dual")


def mapped_connections(subject: Subject) -> Figures:
    with services.port_mapper(subject.lab.a), services.port_mapper(subject.lab.b):
        return _cmtime(subject, "a")


def _cmtime(subject: Subject, host: str) -> Figures:
    """Its second part, without QPs, cannot work on iWARP, so it is left unfinished."""
    lab, port = subject.lab, workloads.unused_port()
    command = ["stdbuf", "-oL", "cmtime", "-p", port, "-c", _CONNECTIONS]
    lab.a.serve([*command, "-b", host], "tcp", port)
    client = lab.b.start([*command, "-s", host])
    while not (line := client.read_line(timeout=20)).startswith("full connect"):
        pass
    return {"connections": _CONNECTIONS * 1e6 / float(line.split()[-5])}


def _iperf_mib(report: str) -> float:
    return float(json.loads(report)["end"]["sum_received"]["bits_per_second"]) / 8 / MIB


def guest_tcp(subject: Subject) -> Figures:
    port = workloads.unused_port()
    server = subject.lab.a.serve(["iperf3", "-s", "-1", "-p", port], "tcp", port)
    client = ["iperf3", "-c", "a-eth", "-p", port, "-t", 2, "--json"]
    return {"guest_tcp": _iperf_mib(converse(server, subject.lab.b, client, timeout=60).stdout)}


def many_qps(subject: Subject) -> Figures:
    # Without a pattern, perftest takes 17 s under TCG to fill its buffers at random.
    pattern = workloads.perftest_pattern(*subject.lab.guests)

    def total(qps: int) -> float:
        counts = ["-q", qps, "-n", 8 * GIB // (64 * KIB) // qps, "-t", max(4, 128 // qps)]
        options = ["-N", "-x", 1, *counts, pattern]
        return _perftest(subject, "ib_write_bw", 64 * KIB, *options)[2]

    return {"many_qps": 100 * total(1024) / total(1)}


def _ask_endpoint(subject: Subject, command: str) -> float:
    process = subject.lab.a.start([build.PROGRAMS / "verbs_endpoint"])
    process.write(f"{command}\n".encode())
    process.write(b"")
    if not (answer := process.wait(timeout=120).stdout.strip()).isdigit():
        raise LabError(f"no figure from {process}")
    return float(answer)


def fairness(subject: Subject) -> Figures:
    return {"fairness": _ask_endpoint(subject, "compete 1024")}


def _scaling(subject: Subject, command: str, amount: int) -> Figures:
    amounts = {command: amount, f"{command}_tenth": amount // 10}
    return {key: _ask_endpoint(subject, f"{command} {n}") / 1000 for key, n in amounts.items()}


def registration(subject: Subject) -> Figures:
    return _scaling(subject, "register", REGISTERED_MIB * MIB)


def qp_creation(subject: Subject) -> Figures:
    return _scaling(subject, "create", CREATED_QPS)


def idle_qps(subject: Subject) -> Figures:
    alone, base = latency("send", 64, (), subject), subject.emulator_kib()
    holder = subject.lab.a.start([build.PROGRAMS / "verbs_endpoint"])
    holder.write(f"idle {IDLE_QPS}\n".encode())
    if holder.read_line(timeout=120) != "ok":
        raise LabError(f"no idle QPs from {holder}")
    beside, loaded = latency("send", 64, (), subject), subject.emulator_kib()
    holder.write(b"")
    holder.wait(timeout=120)
    key = "send_latency_64"
    return {"idle_qps": 100 * beside[key] / alone[key], "memory_loaded": loaded / KIB,
            "memory": base / KIB}


def idle(subject: Subject) -> Figures:
    seconds = 3
    before = subject.emulator_cpu_seconds()
    time.sleep(seconds)
    return {"idle": 100 * (subject.emulator_cpu_seconds() - before) / seconds}


def host_tcp() -> Figures:
    def run(server: str, client: str, busy: int) -> str:
        script = ["sh", "-ec", _HOST_TCP, "sh", server, client, str(busy)]
        return output(["unshare", "--net", "--mount", *script])

    report = run("sockperf server --tcp", "sockperf ping-pong --tcp -i 192.0.2.1 -m 64 -t 1", 0)
    percentiles = dict(re.findall(r"percentile (\d+)\.000 = *([\d.]+)", report))
    stream = run("iperf3 -s", "iperf3 -c 192.0.2.1 -l 1M -t 1 --json", 2)
    return {
        "send_latency_64": float(percentiles["50"]),
        "send_p99_64": float(percentiles["99"]),
        f"write_bandwidth_{MIB}": _iperf_mib(stream),
    }
