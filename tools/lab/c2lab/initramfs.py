# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes a guest's initramfs: what mounts the tree, and the files laid over it."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import build
from .config import MTU, Config, Node
from .kernel import Kernel
from .paths import BUILD, CHECKOUT, PACKAGE
from .steps import output

_ROOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")
_UNPACKERS = {".gz": "gzip", ".xz": "xz", ".zst": "zstd"}


def shared_directories(config: Config) -> list[Path]:
    """Return the host's directories that a guest sees, outermost first."""
    wanted = {CHECKOUT, BUILD, Path(config.directory)}
    return sorted(directory for directory in wanted if wanted.isdisjoint(directory.parents))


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
        shutil.copy(PACKAGE / "guest/init", root)
        _add_modules(root / "modules", kernel)
        (root / "shares").write_text(_lines(list(map(str, shared_directories(config)))))
        _add_overlay(root / "overlay", kernel, config, node)
        names = _lines([str(path.relative_to(root)) for path in sorted(root.rglob("*"))])
        cpio = ["cpio", "--create", "--format=newc", "--owner=0:0", "--quiet"]
        subprocess.run(cpio, cwd=root, input=names.encode(), stdout=file, check=True)


def _add_modules(directory: Path, kernel: Kernel) -> None:
    """Number the modules in the order of loading. Unpacking is far cheaper here than in TCG."""
    directory.mkdir()
    modprobe = ["modprobe", f"--dirname={kernel.root}", f"--set-version={kernel.release}"]
    plan = output([*modprobe, "--show-depends", "--all", *_ROOT_MODULES])
    paths = re.findall(r"^insmod (.*?\.ko(?:\.\w+)?) *$", plan, re.MULTILINE)
    for index, path in enumerate(map(Path, dict.fromkeys(paths))):
        (directory / f"{index:02}.ko").write_bytes(_unpack(path))


def _unpack(module: Path) -> bytes:
    if module.suffix == ".ko":
        return module.read_bytes()
    return subprocess.check_output([_UNPACKERS[module.suffix], "--decompress", "--stdout", module])


def _add_overlay(root: Path, kernel: Kernel, config: Config, node: Node) -> None:
    shutil.copytree(PACKAGE / "guest/root", root)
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
        files["etc/c2lab/module"] = str(build.module_path(kernel))
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    if kernel.directory:
        modules = Path("lib/modules", kernel.release)
        (root / "usr" / modules).parent.mkdir(parents=True)
        (root / "usr" / modules).symlink_to(kernel.root / modules)


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
