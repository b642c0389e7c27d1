# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes a guest's initramfs: what mounts the tree, and the files laid over it."""

import json
import math
import shutil
import subprocess
import tempfile
from pathlib import Path

from ..base.config import LISTEN_SECONDS, MTU, Config, Device, Node
from ..base.paths import PACKAGE
from ..base.steps import PATIENCE
from ..system import build
from ..system.kernel import Kernel
from . import boot, shares

# Debian's own settings turn both of Open MPI's ways to RDMA off, which leaves it TCP.
_MPI_OVER_UCX = """pml = ucx
osc = ucx
btl = ^uct,ofi
opal_common_ucx_tls = any
opal_common_ucx_devices = any
"""
_MPI_OVER_LIBFABRIC = """pml = cm
mtl = ofi
mtl_ofi_provider_include = verbs;ofi_rxm
osc = ^ucx
btl = ^uct,ofi
"""
# What a user's command may call, though it runs in a system of the user's own.
_LAB_COMMANDS = ("c2lab-await-listener", "c2lab-setup")


def hosts(config: Config) -> str:
    lines = ["127.0.0.1 localhost", "::1 ip6-localhost"]
    for node in config.nodes:
        lines += [
            f"{node.rdma_address} {node.name}",
            f"{config.tcp_address(node)} {node.name}-eth",
            f"{node.ipv6_address} {node.name}-ip6",
            f"{node.ipv6_address} {node.name}-dual",
            f"{config.tcp_address(node)} {node.name}-dual",
        ]
    return _lines(lines)


def write(archive: Path, kernel: Kernel, config: Config, node: Node) -> None:
    with tempfile.TemporaryDirectory() as directory, archive.open("wb") as file:
        root = Path(directory)
        shutil.copy("/usr/bin/busybox", root)
        shutil.copy(PACKAGE / "machines/guest/init", root)
        shutil.copytree(boot.modules(kernel), root / "modules")
        _add_overlay(root / "overlay", kernel, config, node)
        if config.root:
            _add_common(root / "system", config, node, build.provider_stem(config))
            script = '#!/bin/sh\nexec chroot /proc/1/root "${0##*/}" "$@"\n'
            _add(root / "system", {f"usr/sbin/{name}": script for name in _LAB_COMMANDS})
        paths = sorted(root.rglob("*"))
        # Neither the umask nor the way that the lab was installed decides.
        for path in filter(lambda path: not path.is_symlink(), paths):
            runs = path.is_dir() or path.parent == root or path.parent.name == "sbin"
            path.chmod(0o755 if runs else 0o600 if path.name == "shadow" else 0o644)
        names = _lines([str(path.relative_to(root)) for path in paths])
        cpio = ["cpio", "--create", "--format=newc", "--owner=0:0", "--quiet"]
        subprocess.run(cpio, cwd=root, input=names.encode(), stdout=file, check=True)


def _add_common(root: Path, config: Config, node: Node, provider: Path) -> None:
    """Add what the lab's system and the user's both need."""
    shutil.copytree(PACKAGE / "machines/guest/common", root, dirs_exist_ok=True)
    files = {
        "etc/hostname": f"{node.name}\n",
        "etc/hosts": hosts(config),
        "etc/resolv.conf": "",
        # With no password, ssh lets root in.
        "etc/shadow": "root::::::::\n",
    }
    (root / "etc/dropbear").mkdir()
    if node.device.emulated:
        # A link to the build's own file, so that a guest always loads the latest. libibverbs would
        # take a space in the path for its end.
        files["etc/libibverbs.d/c2.driver"] = f"driver /etc/c2lab/provider/{provider.name}\n"
        (root / "etc/c2lab").mkdir(exist_ok=True)
        (root / "etc/c2lab/provider").symlink_to(provider.parent)
    _add(root, files)


def _add_overlay(root: Path, kernel: Kernel, config: Config, node: Node) -> None:
    shutil.copytree(PACKAGE / "machines/guest/root", root)
    _add_common(root, config, node, build.PROVIDER_STEM)
    files = {
        "etc/c2lab/directory": config.directory,
        "etc/c2lab/environment": json.dumps(config.environment),
        "etc/c2lab/shares": _lines(list(map(str, shares.outermost(config)))),
        "etc/c2lab/links": _lines([path for link in config.links.items() for path in link]),
        "etc/c2lab/listen-seconds": f"{math.ceil(LISTEN_SECONDS * PATIENCE)}\n",
        "etc/c2lab/network": _lines(
            [
                f"device={node.device}",
                f"mtu={MTU}",
                f"rdma_address={node.rdma_address}/24",
                f"tcp_address={config.tcp_address(node)}/24",
                f"ipv6_address={node.ipv6_address}/64",
            ]
        ),
    }
    if Device.CLASSIC not in config.devices:
        settings = _MPI_OVER_UCX if node.device.speaks_roce else _MPI_OVER_LIBFABRIC
        files["etc/openmpi/openmpi-mca-params.conf"] = settings
    if node.device.emulated:
        files["etc/c2lab/module"] = str(build.module_path(kernel))
    _add(root, files)
    if kernel.directory:
        modules = Path("lib/modules", kernel.release)
        (root / "usr" / modules).parent.mkdir(parents=True)
        (root / "usr" / modules).symlink_to(kernel.root / modules)


def _add(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
