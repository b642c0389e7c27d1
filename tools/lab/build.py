# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds c2 in the tree, and knows where the products land."""

import os
from pathlib import Path

from . import kernel, tree
from .config import Config, Device
from .paths import BUILD, CHECKOUT
from .steps import Command, locked, step

USER = BUILD / "user"
UNIT = BUILD / "unit"
PROGRAMS = USER / "bin"
EMULATOR = PROGRAMS / "c2emu"
# libibverbs adds the suffix, which holds its provider ABI.
PROVIDER_STEM = USER / "lib/libc2"


def module_path() -> Path:
    return BUILD / "modules" / kernel.default().release / "drivers/infiniband/hw/c2/iw_c2.ko"


def module_command(*variables: str) -> Command:
    make = ["make", f"-j{os.cpu_count()}", "--no-print-directory", "-C", str(CHECKOUT)]
    return [*make, "modules", f"KDIR={kernel.default().headers}", *variables]


def module() -> None:
    with locked(BUILD / "build.lock"):
        step("building the driver", tree.command(module_command()))


def user_space() -> None:
    _cmake("user space", USER, [])


def unit_tests() -> None:
    _cmake("the unit tests", UNIT, ["-DC2_UNIT_TESTS=ON"])


def for_lab(config: Config) -> list[Path]:
    """Bring what a lab needs up to date. Return the files that its guests load."""
    if Device.SIW in config.devices:
        kernel.default().ensure_siw()
    if not any(device.emulated for device in config.devices):
        return []
    user_space()
    module()
    return [EMULATOR, module_path(), *PROVIDER_STEM.parent.glob(f"{PROVIDER_STEM.name}-*.so")]


def _cmake(title: str, directory: Path, options: list[str]) -> None:
    with locked(BUILD / "build.lock"):
        if not (directory / "build.ninja").exists():
            configure: Command = [
                *("cmake", "-S", CHECKOUT, "-B", directory, "-G", "Ninja"),
                *(f"-DRDMA_CORE_SOURCE={tree.RDMA_CORE_SOURCE}", *options),
            ]
            step(f"configuring {title}", tree.command(configure))
        step(f"building {title}", tree.command(["ninja", "-C", directory]))
