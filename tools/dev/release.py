# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds the last release from git, with that release's own lab, and knows where its parts are."""

import functools
import shutil
import subprocess
from pathlib import Path

from c2lab import kernel, tree
from c2lab.paths import BUILD, CACHE, CHECKOUT
from c2lab.steps import Command, LabError, locked, step

COMMIT = "d32bc4fea7b40f22f091f3851c890f067482e5ce"
NAME = COMMIT[:7]
DIRECTORY = BUILD / f"release-{NAME}"
SOURCE = DIRECTORY / "source"
PROGRAMS = SOURCE / "build/user/bin"
PROVIDER_STEM = SOURCE / "build/user/lib/libc2"

# The release's package is called "lab".
_BUILD_WITH_ITS_LAB = """
from lab import build, kernel, tree
tree.install(tree._packages())
build.user_space()
build.module(kernel.find({kernel_name!r}))
"""

# A lab that finds /etc/c2-tree takes the system that it runs on for its own tree.
_HIDE_THE_TREE = """
mount -t tmpfs tmpfs /mnt
cp -a /etc /mnt
rm /mnt/etc/c2-tree
mount --bind /mnt/etc /etc
exec "$@"
"""


def export(checkout: Path, destination: Path) -> None:
    """Write the release's files, from the history of a checkout."""
    git = ["git", "-c", f"safe.directory={checkout}", f"--git-dir={checkout / '.git'}"]
    archive = subprocess.run([*git, "archive", COMMIT], capture_output=True)
    if archive.returncode:
        raise LabError(
            f"the release, commit {NAME}, is not in the git history of {checkout} "
            f"({archive.stderr.decode().strip()}). Use a full clone, not an archive or a "
            "worktree; in a shallow clone, run 'git fetch --unshallow'"
        )
    partial = destination.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    unpack: Command = ["tar", "--extract", "--no-same-owner", "--directory", partial]
    subprocess.run(unpack, input=archive.stdout, check=True)
    partial.rename(destination)


def ensure_source() -> None:
    with locked(DIRECTORY / "lock"):
        if not SOURCE.exists():
            export(CHECKOUT, SOURCE)


@functools.cache
def ensure_built(kernel_name: str) -> None:
    ensure_source()
    kernel.ensure(kernel_name)
    script = _BUILD_WITH_ITS_LAB.format(kernel_name=kernel_name)
    step(f"building release {NAME}", ["python3", "-c", script], cwd=SOURCE / "tools")


def as_on_a_host(cache: Path, *command: str | Path) -> Command:
    """Return a command line for which this Debian tree is a host, with a cache of its own."""
    hidden = ["unshare", "--mount", "sh", "-ec", _HIDE_THE_TREE, "sh"]
    return [*hidden, "env", f"C2_CACHE={cache}", *command]


def ensure_cache() -> Path:
    """Return a cache that only the release's lab has touched. It takes minutes, so it is kept."""
    ensure_source()
    tree.install(["mmdebstrap"])
    cache = CACHE / f"made-by-{NAME}"
    command = as_on_a_host(cache, SOURCE / "tools/lab/in-tree", "true")
    step(f"letting release {NAME} set up {cache}", command, cwd=SOURCE)
    return cache
