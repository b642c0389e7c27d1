# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The choice between KVM and TCG.

Under some hypervisors /dev/kvm opens but cannot run a guest. Only a boot tells, so the cache keeps
what became of the last one.
"""

import grp
import os
from pathlib import Path

from ..base.paths import CACHE
from ..base.steps import LabError

DEVICE = Path("/dev/kvm")
VERDICT = CACHE / f"accelerator-{os.uname().release}"


def obstacle() -> str:
    """Return why this process cannot open KVM, with the remedy if there is one."""
    if not DEVICE.exists():
        return f"this host has no {DEVICE}"
    if os.access(DEVICE, os.R_OK | os.W_OK):
        return ""
    remedy = f"sudo setfacl -m u:$USER:rw {DEVICE}"
    if DEVICE.stat().st_gid and DEVICE.stat().st_mode & 0o060 == 0o060:
        try:
            group = grp.getgrgid(DEVICE.stat().st_gid).gr_name
            remedy = f"sudo usermod -aG {group} $USER, and log in again"
        except KeyError:
            pass
    return f"you may not open {DEVICE}. For faster guests, run: {remedy}"


def choose(wish: str) -> str:
    """Return "kvm", "tcg", or "auto" if it takes a trial."""
    if wish == "kvm" and obstacle():
        raise LabError(f"cannot use KVM: {obstacle()}")
    if wish != "auto":
        return wish
    if obstacle():
        return "tcg"
    if not VERDICT.exists():
        return "auto"
    return "kvm" if VERDICT.read_text().strip() == "kvm" else "tcg"


def remember(accelerator: str) -> None:
    VERDICT.write_text(accelerator)


def explain(wish: str, accelerator: str) -> str:
    if accelerator == "kvm" or wish == "tcg":
        return f"using {accelerator.upper()}"
    return f"using TCG, since {obstacle() or 'KVM has failed here; --accel kvm tries it again'}"
