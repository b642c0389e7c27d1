# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the lab needs from the host, and the remedy for each thing that is missing."""

import os
import shutil
import subprocess

from ..base.steps import Command, LabError, output, step


def as_root() -> Command:
    """Return a prefix that makes a command root, if only of a user namespace."""
    if os.geteuid() == 0:
        return []
    if not shutil.which("newuidmap"):
        raise LabError("newuidmap is missing: install the uidmap package, or run as root")
    prefix = ["unshare", "--map-root-user", "--map-auto"]
    trial = subprocess.run([*prefix, "--mount", "true"], capture_output=True, text=True)
    if trial.returncode:
        raise LabError(
            f"cannot make a user namespace ({trial.stderr.strip()}). It takes util-linux 2.38, "
            "a range for you in /etc/subuid and /etc/subgid, and a kernel that allows it (sysctl "
            "user.max_user_namespaces, kernel.apparmor_restrict_unprivileged_userns). "
            "Or run as root"
        )
    return prefix


def require_mmdebstrap() -> None:
    if shutil.which("mmdebstrap"):
        return
    packages = ["mmdebstrap", "debian-archive-keyring"]
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise LabError(f"mmdebstrap is missing: install the packages {' and '.join(packages)}")
    # One unreachable third-party source fails the update, yet need not stop the installation.
    script = 'apt-get update; apt-get install --yes --no-install-recommends "$@"'
    step("installing mmdebstrap on the host", ["sh", "-c", script, "sh", *packages])


def require_tun() -> None:
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise LabError(
            "cannot open /dev/net/tun: as root, run 'modprobe tun; chmod 666 /dev/net/tun'"
        )


def debian_mirror() -> str | None:
    """Return the host's Debian mirror, if it has one."""
    if not shutil.which("apt-get"):
        return None
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return next((uri for uri in output(query).split() if uri.startswith("http")), None)
