# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Records the traffic on the lab's bridge.

Only the supervisor is in the lab's network namespace, so the command hands it a pipe. The
connection then carries tcpdump's messages, and the command ends the capture by closing its half.
"""

import os
import select
import signal
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from ..base.config import BRIDGE
from ..base.state import LabFiles
from ..base.steps import LabError, say
from . import segmentation

_SOCKET = "capture.sock"
_TCPDUMP = ["tcpdump", "-i", BRIDGE, "-Z", "root", "-B", "65536", "--packet-buffered", "-w", "-"]
# The kernel hands tcpdump a partly filled block only after a second.
_DRAIN_SECONDS = 1.2
_PCAP_HEADER_BYTES = 24
# The time, the bytes captured and the frame's length, in the byte order of this host's tcpdump.
_PCAP_RECORD = struct.Struct("=8sII")


def record(files: LabFiles, path: Path) -> None:
    """Return after SIGINT or SIGTERM, when the file is complete."""
    with (
        files.connect(_SOCKET) as supervisor,
        path.open("wb") as file,
        ThreadPoolExecutor(1) as pool,
    ):
        for request in (signal.SIGINT, signal.SIGTERM):
            signal.signal(request, lambda *_: supervisor.shutdown(socket.SHUT_WR))
        source, sink = os.pipe()
        with open(sink, "wb"):
            socket.send_fds(supervisor, [b"\0"], [sink])
        copying = pool.submit(_copy_segmented, source, file)
        complete = False
        for line in supervisor.makefile():
            if "listening on" in line:
                say(f"capturing to {path}; end with Ctrl-C")
            elif "received by filter" not in line:
                say(line.strip())
            complete |= " captured" in line
        copying.result()
    if not complete:
        raise LabError(f"the capture was cut short, so {path} may lack its last packets")


def _copy_segmented(source: int, file: BinaryIO) -> None:
    with open(source, "rb") as pcap:
        file.write(pcap.read(_PCAP_HEADER_BYTES))
        file.flush()
        while len(header := pcap.read(_PCAP_RECORD.size)) == _PCAP_RECORD.size:
            timestamp, captured, length = _PCAP_RECORD.unpack(header)
            frame = pcap.read(captured)
            for packet in segmentation.split(frame):
                missing = length - len(frame)
                file.write(_PCAP_RECORD.pack(timestamp, len(packet), len(packet) + missing))
                file.write(packet)
            file.flush()


def serve() -> None:
    """Serve captures in the background for as long as this process lives."""
    listener = socket.create_server(_SOCKET, family=socket.AF_UNIX)

    def accept() -> None:
        while True:
            threading.Thread(target=_capture, args=[listener.accept()[0]], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _capture(command: socket.socket) -> None:
    with command:
        _, descriptors, _, _ = socket.recv_fds(command, 1, 1)
        if not descriptors:
            return
        argv = ["setpriv", "--pdeathsig", "KILL", *_TCPDUMP]
        with (
            open(descriptors[0], "wb") as file,
            subprocess.Popen(argv, stdout=file, stderr=command.fileno()) as tcpdump,
        ):
            exited = os.pidfd_open(tcpdump.pid)
            select.select([command, exited], [], [])
            os.close(exited)
            time.sleep(_DRAIN_SECONDS)
            tcpdump.terminate()
