# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The guests' kernel, and the one module that Debian leaves out of it."""

import os
from dataclasses import dataclass
from pathlib import Path

from . import tree
from .paths import CACHE, TREE
from .steps import LabError, locked, step

_BUILD_SIW = """
release=$1 jobs=$2
source=linux-source-$(echo "$release" | cut -d. -f1,2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
apt-get update
apt-get download "$source"
dpkg-deb --extract "$source"_*.deb .
xz -dcT0 "usr/src/$source.tar.xz" |
    tar --extract --occurrence --no-same-owner "$source/drivers/infiniband/sw/siw"
cd "$source/drivers/infiniband/sw/siw"
make -j"$jobs" -C "/lib/modules/$release/build" M="$PWD" CONFIG_RDMA_SIW=m modules
strip --strip-debug siw.ko
install -D -m 644 siw.ko "/lib/modules/$release/updates/siw.ko"
depmod "$release"
"""


@dataclass(frozen=True)
class Kernel:
    """Paths are as seen from inside the tree."""

    release: str

    @property
    def image(self) -> Path:
        return Path(f"/boot/vmlinuz-{self.release}")

    @property
    def headers(self) -> Path:
        return Path(f"/lib/modules/{self.release}/build")

    def ensure_siw(self) -> None:
        with locked(CACHE / "tree.lock"):
            if "/siw.ko" not in (TREE / f"lib/modules/{self.release}/modules.dep").read_text():
                jobs = str(os.cpu_count())
                step(
                    "building siw from Debian's kernel source (once)",
                    tree.command(["sh", "-ec", _BUILD_SIW, "sh", self.release, jobs]),
                )


def check_name(name: str) -> None:
    if name != "default":
        raise LabError(f"kernel '{name}' is not available: only 'default' (Debian 13's) is")


def default() -> Kernel:
    return Kernel((TREE / "vmlinuz").readlink().name.removeprefix("vmlinuz-"))
