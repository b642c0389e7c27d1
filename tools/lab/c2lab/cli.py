# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""QEMU guests named a, b and so on, with an RDMA device each."""

import argparse
import json
import os
import re
import shlex
import signal
from pathlib import Path

from . import capture, faults, findings, health, job, kernel, lifecycle, state, streams, trace, tree
from .config import NODES, Config, Device, parse_devices, parse_memory
from .guests import Guest
from .paths import VERSION
from .steps import LabError, say

_EPILOG = """environment:
  C2_CACHE       where the Debian tree is kept (default: ~/.cache/c2)
  C2_LAB         the lab's name, to run several side by side
  C2EMU_OPTIONS  more options for each c2emu, such as --crc
"""


def _add_lab_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--device",
        default="c2",
        metavar="D[,D]",
        help=f"{', '.join(Device)}; for all guests or one each (default: c2)",
    )
    add(
        "--kernel",
        default=kernel.DEFAULT,
        metavar="K",
        help=f"{', '.join(kernel.NAMES)}, or the directory of a built kernel",
    )
    add("--nodes", type=int, default=2, metavar="N", help=f"up to {len(NODES)} guests (default: 2)")
    add("--cpus", type=int, default=1, metavar="N", help="to a guest (default: 1)")
    add("--memory", default="1G", metavar="SIZE", help="to a guest (default: 1G)")
    add("--iommu", action="store_true", help="put each device behind an emulated IOMMU")
    add(
        "--package",
        action="append",
        default=[],
        metavar="NAME",
        help="one more Debian package for the guests; may be repeated",
    )
    add("--check", action="store_true", help="also find hazards: bugs that did not fail this time")
    add("--shuffle", type=int, metavar="SEED", help="vary timing as far as the specification lets")
    add(
        "--limit",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="lower one of the adapter's limits; may be repeated",
    )
    _add_suppress(parser)


def _add_suppress(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--suppress",
        action="append",
        default=[],
        metavar="KIND",
        help="ignore a kind of finding; may be repeated",
    )


def percentage(text: str) -> float:
    return float(text.removesuffix("%"))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="c2lab",
        description=__doc__,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"c2lab {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    up = commands.add_parser("up", help="set up, build and boot; return when RDMA works")
    _add_lab_options(up)
    up.set_defaults(action=_up)

    once = commands.add_parser("exec", help="boot a lab, run a server and a client, and clean up")
    once.add_argument("--server", required=True, metavar="COMMAND", help="for guest a's shell")
    once.add_argument(
        "--client", required=True, metavar="COMMAND", help="for guest b's, once the server listens"
    )
    _add_lab_options(once)
    once.set_defaults(action=_exec)

    run = commands.add_parser(
        "run", help="run a command as root in a guest", usage="c2lab run NODE -- COMMAND..."
    )
    run.add_argument("node", choices=NODES)
    run.add_argument("command", nargs=argparse.REMAINDER)
    run.set_defaults(action=_run)

    shell = commands.add_parser("shell", help="open a root shell in a guest")
    shell.add_argument("node", choices=NODES)
    shell.set_defaults(action=_shell)

    record = commands.add_parser("capture", help="record the guests' traffic until interrupted")
    record.add_argument("file", type=Path, metavar="FILE", help="the pcap file to write")
    record.set_defaults(action=_capture)

    report = commands.add_parser("report", help="show what the adapters have found wrong")
    report.add_argument("--json", action="store_true", help="for programs to read")
    report.add_argument("--clear", action="store_true", help="and then forget it")
    _add_suppress(report)
    report.set_defaults(action=_report)

    timeline = commands.add_parser("trace", help="record what the adapters do until interrupted")
    timeline.add_argument("file", type=Path, metavar="FILE", help="the JSON file, for Perfetto")
    timeline.set_defaults(action=_trace)

    kinds = [f"  {kind:19}{effect}" for kind, effect in faults.KINDS.items()]
    fault = commands.add_parser(
        "fault",
        help="inject a fault into a guest's adapter",
        epilog="\n".join(["kinds:", *kinds]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    fault.add_argument("node", choices=NODES)
    fault.add_argument("kind", metavar="KIND")
    fault.add_argument("peers", nargs="*", metavar="PEER", help="the other side of a partition")
    fault.add_argument(
        "--after", type=int, default=0, metavar="N", help="let N commands and work requests pass"
    )
    fault.add_argument("--milliseconds", type=int, metavar="M", help="of a delay or of latency")
    fault.add_argument(
        "--percent", type=percentage, metavar="P", help="of the packets (default: 5); 0 ends it"
    )
    fault.add_argument("--seed", type=int, metavar="S", help="for the choice of those packets")
    fault.add_argument("--nth", type=int, metavar="N", help="only the Nth packet from now")
    fault.add_argument("--rate", metavar="R", help="in bits a second, such as 100M")
    fault.set_defaults(action=_fault)

    status = commands.add_parser("status", help="show the guests, their adapters and their logs")
    status.add_argument("--json", action="store_true", help="for programs to read")
    status.set_defaults(action=_status)

    commands.add_parser("down", help="stop the lab").set_defaults(action=_down)
    return parser


def _config(arguments: argparse.Namespace) -> Config:
    for name in arguments.package:
        tree.check_package_name(name)
    if not 1 <= arguments.cpus <= 255:
        raise LabError(f"--cpus must be from 1 to 255, not {arguments.cpus}")
    try:
        emulator_options = shlex.split(os.environ.get("C2EMU_OPTIONS", ""))
    except ValueError as error:
        raise LabError(f"bad C2EMU_OPTIONS: {error}") from error
    for limit in arguments.limit:
        if not re.fullmatch(r"[\w-]+=\w+", limit):
            raise LabError(f"bad limit '{limit}': write it like max_sge=2")
    if not 0 <= (arguments.shuffle or 0) < 1 << 64:
        raise LabError(f"--shuffle takes a seed from 0 to 2^64 - 1, not {arguments.shuffle}")
    config = Config(
        devices=parse_devices(arguments.device, arguments.nodes),
        directory=str(tree.working_directory()),
        kernel=kernel.parse(arguments.kernel),
        cpus=arguments.cpus,
        memory_mib=parse_memory(arguments.memory),
        iommu=arguments.iommu,
        packages=sorted(set(arguments.package)),
        emulator_options=emulator_options,
        check=arguments.check,
        shuffle=arguments.shuffle,
        limits=arguments.limit,
        suppress=findings.parse_kinds(arguments.suppress),
    )
    if config.check_options and not config.emulated_nodes:
        raise LabError(f"{config.check_options[0]} needs a c2, classic or roce device")
    return config


def _up(arguments: argparse.Namespace) -> int:
    lifecycle.up(state.selected(), _config(arguments))
    return 0


def _exec(arguments: argparse.Namespace) -> int:
    return job.run(_config(arguments), arguments.server, arguments.client)


def _run(arguments: argparse.Namespace) -> int:
    if not arguments.command:
        raise LabError("no command to run: c2lab run NODE -- COMMAND...")
    return streams.run(state.selected(), arguments.node, arguments.command)


def _shell(arguments: argparse.Namespace) -> int:
    return streams.shell(state.selected(), arguments.node)


def _capture(arguments: argparse.Namespace) -> int:
    capture.record(state.selected(), arguments.file)
    return 0


def _fault(arguments: argparse.Namespace) -> int:
    guest = Guest(state.selected(), arguments.node)
    names = ("after", "milliseconds", "percent", "seed", "nth", "rate")
    peers = [peer for text in arguments.peers for peer in text.split(",")]
    guest.fault(arguments.kind, peers=peers, **{name: getattr(arguments, name) for name in names})
    return 0


def _report(arguments: argparse.Namespace) -> int:
    suppress = findings.parse_kinds(arguments.suppress)
    found = findings.collect(state.selected(), arguments.clear, suppress)
    print(findings.to_json(found) if arguments.json else findings.to_text(found), end="")
    if not found and not arguments.json:
        say("no findings")
    return 1 if found else 0


def _trace(arguments: argparse.Namespace) -> int:
    files = state.selected()
    ending = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, ending)
    with trace.recording(files, arguments.file):
        say(f"tracing to {arguments.file}; end with Ctrl-C")
        while files.is_up() and not signal.sigtimedwait(ending, 1):
            pass
    return 0


def _status(arguments: argparse.Namespace) -> int:
    files = state.selected()
    is_up = files.is_up()
    if arguments.json:
        details = health.examine(files) if is_up else {}
        print(json.dumps({"name": files.name, "up": is_up, "sound": False, **details}, indent=2))
    else:
        print(lifecycle.describe(files) if is_up else f"lab {files.name}: down")
    return 0 if is_up else 1


def _down(_: argparse.Namespace) -> int:
    lifecycle.down(state.selected())
    say("the lab is down")
    return 0


def main() -> int:
    arguments = _parser().parse_args()
    status: int = arguments.action(arguments)
    return status
