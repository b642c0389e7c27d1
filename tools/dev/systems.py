# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes further Debian systems for the tests, from the mirror of the lab's tree."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from c2lab.base.paths import CACHE
from c2lab.base.steps import Command, locked, step
from c2lab.system import tree

_RDMA_PACKAGES = ("ibverbs-utils", "openssh-client", "perftest", "rdmacm-utils")
_FETCH_KERNEL = r"""
echo "deb $1 $2 main" >sources.list
mkdir -p lists/partial arch/x86/boot include/config
options="-o Dir::Etc::sourcelist=$PWD/sources.list -o Dir::State::lists=$PWD/lists"
options="$options -o Dir::Cache=$PWD"
apt-get $options update
package=$(apt-cache $options depends linux-image-amd64/$2 | grep -o 'linux-image-[0-9].*')
apt-get $options download $package
dpkg-deb --extract linux-image-*.deb .
release=${package#linux-image-}
echo $release >include/config/kernel.release
mv boot/vmlinuz-* arch/x86/boot/bzImage
mv boot/config-* .config
touch Module.symvers modules.order
depmod -b . $release
printf 'modules_install:\n\tmkdir -p $(%s)\n\tcp -r lib $(%s)\n' INSTALL_MOD_PATH INSTALL_MOD_PATH \
    >Makefile
"""


def bootstrap(suite: str, root: Path, packages: Iterable[str], hooks: Iterable[str] = ()) -> None:
    tree.install(["mmdebstrap"])
    settings = ["--aptopt=/etc/apt/apt.conf.d/99mmdebstrap", "--aptopt=/run/c2lab/apt.conf"]
    settings += [f"--customize-hook={hook}" for hook in hooks]
    command = ["mmdebstrap", "--mode=unshare", "--variant=apt", "--dpkgopt=force-unsafe-io"]
    include = f"--include={','.join(packages)}"
    where: Command = [suite, root, tree.mirror()]
    step(f"making a clean Debian {suite}", [*command, *settings, include, *where])


def ensure(suite: str) -> Path:
    """Return a system with rping and perftest, which is kept in the cache."""
    root = CACHE / "test-systems" / suite
    with locked(root.with_suffix(".lock")):
        if not root.exists():
            partial = root.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            bootstrap(suite, partial, _RDMA_PACKAGES)
            partial.rename(root)
    return root


def kernel_of(suite: str) -> Path:
    """Return that release's kernel, laid out as the build that --kernel takes."""
    directory = CACHE / "test-systems" / f"{suite}-kernel"
    with locked(directory.with_suffix(".lock")):
        if not (directory / "Makefile").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            command = ["sh", "-ec", _FETCH_KERNEL, "sh", tree.mirror(), suite]
            step(f"fetching the kernel of Debian {suite}", command, directory)
    return directory
