# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes a guest's initramfs: what mounts the tree, and the files laid over it."""

import lzma
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import build
from .config import MTU, Config, Node
from .kernel import Kernel
from .paths import CHECKOUT, LAB
from .steps import output

_ROOT_MODULES = ("9pnet_virtio", "9p", "overlay")


def shared_directories(config: Config) -> list[Path]:
    """Return the host's directories that a guest sees, outermost first."""
    directory = Path(config.directory)
    return [CHECKOUT] if directory.is_relative_to(CHECKOUT) else sorted([CHECKOUT, directory])


def hosts(config: Config) -> str:
    lines = ["127.0.0.1 localhost", "::1 ip6-localhost"]
    for node in config.nodes:
        lines += [
            f"{node.rdma_address} {node.name}",
            f"{config.tcp_address(node)} {node.name}-eth",
            f"{node.ipv6_address} {node.name}-ip6",
        ]
    return _lines(lines)


def write(archive: Path, kernel: Kernel, config: Config, node: Node) -> None:
    with tempfile.TemporaryDirectory() as directory, archive.open("wb") as file:
        root = Path(directory)
        shutil.copy("/usr/bin/busybox", root)
        shutil.copy(LAB / "guest/init", root)
        _add_modules(root / "modules", kernel)
        (root / "shares").write_text(_lines(list(map(str, shared_directories(config)))))
        _add_overlay(root / "overlay", config, node)
        names = _lines([str(path.relative_to(root)) for path in sorted(root.rglob("*"))])
        cpio = ["cpio", "--create", "--format=newc", "--owner=0:0", "--quiet"]
        subprocess.run(cpio, cwd=root, input=names.encode(), stdout=file, check=True)


def _add_modules(directory: Path, kernel: Kernel) -> None:
    """Number the modules in the order of loading. Unpacking is far cheaper here than in TCG."""
    directory.mkdir()
    plan = output(["modprobe", "-S", kernel.release, "--show-depends", "--all", *_ROOT_MODULES])
    paths = [line.split()[1] for line in plan.splitlines() if line.startswith("insmod")]
    for index, path in enumerate(dict.fromkeys(paths)):
        (directory / f"{index:02}.ko").write_bytes(lzma.decompress(Path(path).read_bytes()))


def _add_overlay(root: Path, config: Config, node: Node) -> None:
    shutil.copytree(LAB / "guest/root", root)
    files = {
        "etc/hostname": f"{node.name}\n",
        "etc/hosts": hosts(config),
        "etc/resolv.conf": "",
        "etc/c2lab/directory": config.directory,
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
    if node.device.emulated:
        # Both name the build's own files, so that a guest always loads the latest.
        files["etc/libibverbs.d/c2.driver"] = f"driver {build.PROVIDER_STEM}\n"
        files["etc/c2lab/module"] = str(build.module_path())
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
