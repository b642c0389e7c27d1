# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds c2 in the tree, and knows where the products land."""

import os
from collections.abc import Sequence
from pathlib import Path

from . import kernel, tree
from .config import Config, Device
from .kernel import Kernel
from .paths import BUILD, CHECKOUT, INSTALLED
from .steps import Command, locked, step

USER = BUILD / "user"
UNIT = BUILD / "unit"
FUZZ = BUILD / "fuzz"
PROGRAMS = USER / "bin"
EMULATOR = PROGRAMS / "c2emu"
# libibverbs adds the suffix, which holds its provider ABI.
PROVIDER_STEM = USER / "lib/libc2"

_USER_OPTIONS = ["-DC2_LINK=OFF" if INSTALLED else "-DC2_TESTS=ON"]


def module_path(target: Kernel) -> Path:
    return _module_directory(target) / "drivers/infiniband/hw/c2/iw_c2.ko"


def module_command(target: Kernel, directory: Path) -> Command:
    make = ["make", f"-j{os.cpu_count()}", "--no-print-directory", "-C", str(CHECKOUT)]
    return [*make, "modules", f"KDIR={target.headers}", f"MODULE_DIR={directory}"]


def module(target: Kernel) -> None:
    command = module_command(target, _module_directory(target))
    with locked(BUILD / "build.lock"):
        step(
            f"building the driver for Linux {target.release}",
            tree.command(command, target.host_directories),
        )


def user_space() -> None:
    _cmake("user space", USER, _USER_OPTIONS)


def unit_tests() -> None:
    _cmake("the unit tests", UNIT, ["-DC2_UNIT_TESTS=ON"])


def without_unity() -> None:
    """Compile each source by itself, so that none can rely on the includes of another."""
    for title, name, options in (
        ("user space", "user", _USER_OPTIONS),
        ("the unit tests", "unit", ["-DC2_UNIT_TESTS=ON"]),
    ):
        _cmake(f"{title} without unity", BUILD / f"no-unity-{name}", [*options, "-DC2_UNITY=OFF"])


def fuzzers(targets: Sequence[str]) -> None:
    clang = ["-DCMAKE_C_COMPILER=clang-19", "-DCMAKE_CXX_COMPILER=clang++-19"]
    _cmake("the fuzzers", FUZZ, ["-DC2_UNIT_TESTS=ON", "-DC2_FUZZ=ON", *clang], targets)


def for_lab(config: Config) -> list[Path]:
    """Bring what a lab needs up to date. Return the files that its guests load."""
    tree.ensure()
    tree.install(config.packages)
    target = kernel.ensure(config.kernel)
    products = [target.image] if target.directory else []
    if Device.SIW in config.devices:
        target.ensure_siw()
    if not any(device.emulated for device in config.devices):
        return products
    _cmake("the emulator and the provider", USER, _USER_OPTIONS, ["c2emu", "c2_provider"])
    module(target)
    providers = PROVIDER_STEM.parent.glob(f"{PROVIDER_STEM.name}-*.so")
    return [*products, EMULATOR, module_path(target), *providers]


def _module_directory(target: Kernel) -> Path:
    return BUILD / "modules" / target.label


def _cmake(title: str, directory: Path, options: list[str], targets: Sequence[str] = ()) -> None:
    with locked(directory.with_suffix(".lock")):
        if not (directory / "build.ninja").exists():
            configure: Command = [
                *("cmake", "-S", CHECKOUT, "-B", directory, "-G", "Ninja"),
                *(f"-DRDMA_CORE_SOURCE={tree.RDMA_CORE_SOURCE}", *options),
            ]
            step(f"configuring {title}", tree.command(configure))
        step(f"building {title}", tree.command(["ninja", "-C", directory, *targets]))
