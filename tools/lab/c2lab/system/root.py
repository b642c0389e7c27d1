# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A system of the user's own (--root): whether it can work, and what fits its libibverbs."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.config import Device
from ..base.paths import CACHE, TREE
from ..base.steps import LabError, locked, step
from . import tree

_LIBRARY_DIRECTORIES = ("usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu")
_KEY_DIRECTORIES = ("etc/apt/trusted.gpg.d", "etc/apt/keyrings", "usr/share/keyrings")
_OLDEST_RDMA_CORE = 44
_MAX_LINKS = 40

# Of the system's apt configuration, only the addresses and the keys count.
_FETCH = """
root=$1 version=$2
apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' \\
    -o "Dir::Etc::sourcelist=$root/etc/apt/sources.list" \\
    -o "Dir::Etc::sourceparts=$root/etc/apt/sources.list.d" 'Component: main' |
    sort -u >sources.list
mkdir -p lists/partial source
apt() {
    apt-get -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=- \\
        -o "Dir::Etc::trustedparts=$work/keys" -o "Dir::State::lists=$work/lists" \\
        -o "Dir::Cache=$work" "$@"
}
work=$PWD
apt update || true
apt source --download-only --tar-only "rdma-core=$version" ||
    apt source --download-only --tar-only rdma-core
tar --extract --strip-components=1 --no-same-owner --directory source \\
    --file "rdma-core_${version%%.*}".*.orig.tar.?z
"""


@dataclass(frozen=True)
class System:
    root: Path

    def find(self, name: str) -> Path:
        """Follow links as they lead when the system is the root, and so never out of it."""
        parts, path, links = name.split("/"), self.root, 0
        while parts and links < _MAX_LINKS:
            part = parts.pop(0)
            if part == "..":
                path = path if path == self.root else path.parent
            elif (path / part).is_symlink():
                target = str((path / part).readlink())
                parts, links = target.split("/") + parts, links + 1
                path = self.root if target.startswith("/") else path
            else:
                path /= part
        return path

    def library(self, name: str) -> Path:
        for directory in _LIBRARY_DIRECTORIES:
            if (path := self.find(f"{directory}/{name}")).is_file():
                return path
        raise self.unfit(f"it has no {name} for x86-64")

    def version(self, package: str) -> str | None:
        for entry in self.find("var/lib/dpkg/status").read_text(errors="replace").split("\n\n"):
            fields = dict(re.findall(r"^(\w+): (.*)", entry, re.MULTILINE))
            native = fields.get("Architecture") == "amd64"
            if native and fields["Package"] == package and fields["Status"].endswith(" installed"):
                return str(fields["Version"])
        return None

    def unfit(self, reason: str) -> LabError:
        return LabError(f"cannot boot the system in {self.root}: {reason}")

    def rdma_core_source(self) -> Path:
        """A provider needs the private headers of the provider ABI that loads it."""
        if self._provider_abis() & System(TREE)._provider_abis():
            return tree.RDMA_CORE_SOURCE
        if (own := self.find("usr/src/rdma-core")).joinpath("libibverbs/driver.h").exists():
            return own
        # Without the epoch, and the suffix of a rebuild.
        version = re.sub(r"^\d+:|\+b\d+$", "", self.version("libibverbs1") or "")
        directory = CACHE / "rdma-core" / re.sub(r"[^\w.+~-]", "_", version)
        with locked(directory.with_name(f"{directory.name}.lock")):
            if not directory.exists():
                self._fetch(version, directory)
        return directory

    def rdma_core_major(self) -> int:
        major = re.match(r"(?:\d+:)?(\d+)", self.version("libibverbs1") or "")
        return int(major[1]) if major else 0

    def _provider_abis(self) -> set[bytes]:
        library = self.library("libibverbs.so.1").read_bytes()
        return set(re.findall(rb"IBVERBS_PRIVATE_\d+", library))

    def _fetch(self, version: str, directory: Path) -> None:
        with tempfile.TemporaryDirectory(dir=directory.parent) as work:
            (keys := Path(work, "keys")).mkdir()
            for owner in System(TREE), self:
                for place in _KEY_DIRECTORIES:
                    for key in owner.find(place).glob("*.[gap][psg][gcp]"):
                        name = f"{len(list(keys.iterdir()))}{key.suffix.replace('pgp', 'gpg')}"
                        if (found := owner.find(f"{place}/{key.name}")).is_file():
                            shutil.copyfile(found, keys / name)
            tree.copy_network_settings()
            script = ["env", f"--chdir={work}", "sh", "-ec", _FETCH, "sh", str(self.root), version]
            try:
                step(f"fetching rdma-core {version} (once)", tree.command(script, [self.root]))
            except LabError as error:
                raise self.unfit(
                    f"its apt sources did not give the source of its rdma-core. Upgrade its "
                    f"libibverbs1, or put that source in its /usr/src/rdma-core.\n{error}"
                ) from None
            Path(work, "source").rename(directory)


def check(root: Path, devices: Sequence[Device]) -> None:
    system = System(root)
    if not system.find("bin/sh").is_file():
        raise system.unfit("it has no /bin/sh. --root takes an unpacked image or a chroot")
    if not system.find("var/lib/dpkg/status").is_file():
        raise system.unfit("it has no /var/lib/dpkg/status, so it is not of the Debian family")
    if not system.version("libc6"):
        raise system.unfit("it has no libc6 for amd64, which is what the guests are")
    version = system.version("libibverbs1")
    if not version:
        raise system.unfit("it has no RDMA library. Install libibverbs1 and librdmacm1 in it")
    too_old = system.rdma_core_major() < _OLDEST_RDMA_CORE
    for device in devices:
        if device.emulated and too_old:
            need = f"c2's provider needs {_OLDEST_RDMA_CORE} or later"
            raise system.unfit(f"its libibverbs1 is {version}, and {need}")
        if not device.emulated and not system.version("ibverbs-providers"):
            raise system.unfit(f"it has no provider for {device}. Install ibverbs-providers in it")
