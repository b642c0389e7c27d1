# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Which of the host's directories the guests see, and which of those they may write."""

from pathlib import Path

from ..base.config import Config
from ..base.paths import BUILD, CACHE, CHECKOUT, PACKAGE


def access(config: Config) -> dict[Path, bool]:
    """Return whether each directory is writable, outermost first. An inner one overrides.

    The lab's own files are read-only even within a share, unless they are the share itself.
    """
    users = {Path(path) for path in (config.directory, *config.shares)}
    own = {CHECKOUT, BUILD}
    own |= {path for path in (CACHE, PACKAGE) if not users.isdisjoint(path.parents)}
    wanted = dict.fromkeys(own, False) | dict.fromkeys(users, True)
    found: dict[Path, bool] = {}
    for path in sorted(wanted):
        around = next((found[parent] for parent in path.parents if parent in found), None)
        if around != wanted[path]:
            found[path] = wanted[path]
    return found


def outermost(config: Config) -> list[Path]:
    directories = access(config).keys()
    return [path for path in directories if directories.isdisjoint(path.parents)]


def includes(config: Config, path: Path) -> bool:
    return any(map(path.is_relative_to, outermost(config)))
