# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the host's /proc says about one of the lab's processes."""

from pathlib import Path


def is_stopped(pid: int) -> bool:
    """Whether a signal or a debugger has stopped the process."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return "State:\tT (stopped)" in status or "State:\tt (tracing stop)" in status
