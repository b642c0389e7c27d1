# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""QEMU guests named a, b and so on, with an RDMA device each."""

import argparse
import json
import os
import shlex
import signal
import sys
from pathlib import Path

from . import build, capture, faults, findings, health, job, kernel, lifecycle, options, state
from . import shares, streams, trace, users
from .agent import LAB_FAILURE
from .config import NODES, Config, Device
from .guests import Guest
from .paths import VERSION
from .steps import LabError, run_main, say

_RUN_USAGE = "c2lab run [OPTIONS] NODE -- COMMAND..."
_EPILOG = """environment:
  C2_CACHE       where the Debian tree is kept (default: ~/.cache/c2)
  C2_LAB         the lab's name, to run several side by side
  C2_PATIENCE    multiplies the time that guests get, on a slow host
  C2EMU_OPTIONS  more options for each c2emu, such as --crc
"""


def _add_list(parser: argparse.ArgumentParser, option: str, metavar: str, purpose: str) -> None:
    purpose += "; may be repeated"
    parser.add_argument(option, action="append", default=[], metavar=metavar, help=purpose)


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
    add("--accel", default="auto", metavar="A", help="kvm, tcg or auto (default)")
    add("--root", metavar="DIR", help="run commands in this unpacked Debian or Ubuntu system")
    _add_list(parser, "--package", "NAME", "one more Debian package for the guests")
    _add_list(parser, "--share", "DIR", "one more directory for the guests, at the same path")
    _add_environment(parser)
    add("--check", action="store_true", help="also find hazards: bugs that did not fail this time")
    add("--shuffle", type=int, metavar="SEED", help="vary timing as far as the specification lets")
    _add_list(parser, "--limit", "NAME=VALUE", "lower one of the adapter's limits")
    _add_suppress(parser)
    _add_list(parser, "--allow-warning", "TEXT", "a kernel's report with this text is no failure")


def _add_environment(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--env", "NAME[=VALUE]", "a variable for the guests' commands")


def _add_user(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--user",
        nargs="?",
        const=users.DEFAULT,
        metavar="USER",
        help="run as an ordinary user, who can write to the shared directories",
    )


def _add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", metavar="TIME", help="such as 90s or 5m; status 124 after it")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    _add_timeout(parser)
    _add_environment(parser)
    _add_user(parser)


def _add_job_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--server", metavar="COMMAND", help="for guest a's shell")
    add("--client", metavar="COMMAND", help="for guest b's, once the server listens")
    add("command", nargs=argparse.REMAINDER, help="instead of those: one command for guest a")
    _add_timeout(parser)
    _add_user(parser)
    add("--daemon", action="store_true", help="the server is not meant to end: send it SIGTERM")
    add("--wait-server", action="store_true", help="wait longer for a server that is slow to end")
    add("--require-rdma", action="store_true", help="fail if no RDMA bytes were moved")
    add("--trace", type=Path, metavar="FILE", help="record a timeline, for Perfetto")
    add("--logs", type=Path, metavar="DIR", help="where a failure leaves logs and core dumps")


def _add_suppress(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--suppress", "KIND", "ignore a kind of finding")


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

    prepare = commands.add_parser("prepare", help="set up and build, but boot nothing")
    _add_lab_options(prepare)
    prepare.set_defaults(action=_prepare)

    once = commands.add_parser(
        "exec",
        help="boot a lab, run a command or a server and a client, and clean up",
        usage="c2lab exec [OPTIONS] --server COMMAND --client COMMAND\n"
        "       c2lab exec [OPTIONS] -- COMMAND...",
    )
    _add_job_options(once)
    _add_lab_options(once)
    once.set_defaults(action=_exec)

    run = commands.add_parser("run", help="run a command in a guest", usage=_RUN_USAGE)
    _add_run_options(run)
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
    fault.add_argument("kind", type=str.lower, metavar="KIND")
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


def _config(arguments: argparse.Namespace, core_dumps: bool = False) -> Config:
    try:
        emulator_options = shlex.split(os.environ.get("C2EMU_OPTIONS", ""))
    except ValueError as error:
        raise LabError(f"bad C2EMU_OPTIONS: {error}") from error
    if arguments.root == "":
        raise LabError("--root needs a directory, and got an empty name")
    return options.configure(
        options.Options(
            device=arguments.device,
            nodes=arguments.nodes,
            kernel=arguments.kernel,
            cpus=arguments.cpus,
            memory=arguments.memory,
            iommu=arguments.iommu,
            accel=arguments.accel,
            root=arguments.root,
            packages=arguments.package,
            shares=arguments.share,
            env=options.parse_environment(arguments.env),
            check=arguments.check,
            shuffle=arguments.shuffle,
            limits=options.parse_limits(arguments.limit),
            suppress=arguments.suppress,
            allow_warnings=arguments.allow_warning,
            core_dumps=core_dumps,
            emulator_options=emulator_options,
        )
    )


def _up(arguments: argparse.Namespace) -> int:
    lifecycle.up(state.selected(), _config(arguments))
    return 0


def _prepare(arguments: argparse.Namespace) -> int:
    build.for_lab(_config(arguments))
    return 0


def _command(arguments: argparse.Namespace) -> list[str]:
    words: list[str] = arguments.command
    return words[1:] if words[:1] == ["--"] else words


def _timeout(arguments: argparse.Namespace) -> float | None:
    return None if arguments.timeout is None else options.parse_duration(arguments.timeout)


def _user(arguments: argparse.Namespace) -> str | None:
    return None if arguments.user is None else users.parse(arguments.user)


def _exec(arguments: argparse.Namespace) -> int:
    names = ("server", "client", "daemon", "wait_server", "require_rdma", "trace", "logs")
    work = job.Job(
        command=_command(arguments),
        user=_user(arguments),
        timeout=_timeout(arguments),
        **{name: getattr(arguments, name) for name in names},
    )
    return job.run(_config(arguments, core_dumps=True), work)


def _run(arguments: argparse.Namespace) -> int:
    if arguments.command and arguments.command[0].startswith("-"):
        # The options stand after the guest's name.
        rest = argparse.ArgumentParser(prog="c2lab run", usage=_RUN_USAGE)
        _add_run_options(rest)
        rest.add_argument("command", nargs=argparse.REMAINDER)
        rest.parse_args(arguments.command, arguments)
    if not (command := _command(arguments)):
        raise LabError(f"no command to run: {_RUN_USAGE}")
    timeout, user = _timeout(arguments), _user(arguments)
    env = options.parse_environment(arguments.env)
    files = state.selected()
    cwd = os.getcwd()
    if not shares.includes(config := files.read_config(), Path(cwd)):
        remedy = f"change to {config.directory}, or start the lab with --share"
        raise LabError(f"the guests do not share the directory {cwd}: {remedy}")
    if user:
        users.add_everywhere(files, user)
    return streams.run(files, arguments.node, command, timeout, cwd=cwd, env=env, user=user)


def _shell(arguments: argparse.Namespace) -> int:
    files = state.selected()
    cwd = os.getcwd() if shares.includes(files.read_config(), Path.cwd()) else None
    return streams.shell(files, arguments.node, cwd=cwd)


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
    report = findings.collect(state.selected(), arguments.clear, suppress)
    if report.found or not report.silent:
        print((findings.to_json if arguments.json else findings.to_text)(report.found), end="")
    report.require_whole()
    if not report.found and not arguments.json:
        say("no findings")
    return 1 if report.found else 0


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
        print(json.dumps(health.report(files), indent=2))
    else:
        print(lifecycle.describe(files) if is_up else f"lab {files.name}: down")
    return 0 if is_up else 1


def _down(_: argparse.Namespace) -> int:
    lifecycle.down(state.selected())
    say("the lab is down")
    return 0


def _with_default_user(words: list[str]) -> list[str]:
    """In 'run --user a -- id', a is the guest."""
    end = words.index("--") if "--" in words else 0
    if end > 2 and (words[0], words[end - 2]) == ("run", "--user") and words[end - 1] in NODES:
        if set(words[:end - 1]).isdisjoint(NODES):
            return [*words[:end - 1], users.DEFAULT, *words[end - 1:]]
    return words


def _main() -> int:
    arguments = _parser().parse_args(_with_default_user(sys.argv[1:]))
    try:
        status: int = arguments.action(arguments)
    except (LabError, OSError) as error:
        # For these commands, status 1 is the program's or means that there are findings.
        if arguments.action not in (_run, _shell, _report):
            raise
        say(str(error))
        return LAB_FAILURE
    return status


def main() -> None:
    run_main(_main)
