# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes further Debian systems for the tests, from the mirror of the lab's tree."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from c2lab.base.paths import CACHE
from c2lab.base.steps import locked, step
from c2lab.system import tree

_RDMA_PACKAGES = ("ibverbs-utils", "openssh-client", "perftest", "rdmacm-utils")


def bootstrap(suite: str, root: Path, packages: Iterable[str]) -> None:
    tree.install(["mmdebstrap"])
    mirror = next(w for w in Path("/etc/apt/sources.list").read_text().split() if "://" in w)
    settings = ["--aptopt=/etc/apt/apt.conf.d/99mmdebstrap", "--aptopt=/run/c2lab/apt.conf"]
    command = ["mmdebstrap", "--mode=unshare", "--variant=apt", "--dpkgopt=force-unsafe-io"]
    include = f"--include={','.join(packages)}"
    step(f"making a clean Debian {suite}", [*command, *settings, include, suite, root, mirror])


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
