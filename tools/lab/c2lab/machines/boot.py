# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Unpacks a kernel and its first modules, which is far cheaper on the host than under TCG."""

import re
import shutil
import struct
import subprocess
from pathlib import Path

from ..base.paths import BUILD
from ..base.steps import LabError, locked, output
from ..system import source
from ..system.kernel import Kernel

_MODULES = "virtio_pci virtio_console 9pnet_virtio 9p virtiofs overlay rdma_ucm".split()
_UNPACKERS = {b"\x1f\x8b": "gzip", b"\xfd7": "xz", b"\x28\xb5": "zstd"}
# Of a bzImage: setup_sects, payload_offset and payload_length.
_HEADER = struct.Struct("<497xB86xII")


def image(kernel: Kernel) -> Path:
    unpacked = _directory(kernel) / "vmlinux"
    return unpacked if unpacked.exists() else kernel.image


def modules(kernel: Kernel) -> Path:
    """Return a directory in which they are numbered in the order of loading."""
    return _directory(kernel) / "modules"


def prepare(kernel: Kernel) -> None:
    directory = _directory(kernel)
    index = kernel.root / "lib/modules" / kernel.release / "modules.dep"
    stamp = source.Stamp(directory / "stamp", [kernel.image, index, Path(__file__)])
    with locked(directory.parent / "lock", quietly=True):
        if stamp.is_current([]):
            return
        options = (kernel.headers / ".config").read_text()
        if "\nCONFIG_VIRTIO_FS=" not in options:
            raise LabError("the kernel lacks CONFIG_VIRTIO_FS, which the shared directories need")
        shutil.rmtree(directory, ignore_errors=True)
        modules(kernel).mkdir(parents=True)
        _unpack_modules(kernel)
        # QEMU starts an ELF kernel at its PVH entry.
        if "\nCONFIG_PVH=y" in options and not kernel.directory:
            bzimage = kernel.image.read_bytes()
            sectors, offset, length = _HEADER.unpack_from(bzimage)
            start = (sectors + 1) * 512 + offset
            # The payload ends with its unpacked size.
            (directory / "vmlinux").write_bytes(_unpack(bzimage[start:start + length - 4]))
        stamp.record([])


def _directory(kernel: Kernel) -> Path:
    return BUILD / "boot" / kernel.label


def _unpack_modules(kernel: Kernel) -> None:
    modprobe = ["modprobe", f"--dirname={kernel.root}", f"--set-version={kernel.release}"]
    plan = output([*modprobe, "--show-depends", "--all", *_MODULES])
    paths = re.findall(r"^insmod (.*?\.ko(?:\.\w+)?) *$", plan, re.MULTILINE)
    for index, path in enumerate(map(Path, dict.fromkeys(paths))):
        (modules(kernel) / f"{index:02}.ko").write_bytes(_unpack(path.read_bytes()))


def _unpack(data: bytes) -> bytes:
    if data[:2] not in _UNPACKERS:
        return data
    return subprocess.check_output([_UNPACKERS[data[:2]], "--decompress"], input=data)
