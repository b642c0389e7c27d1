# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Where the lab keeps its files."""

import hashlib
import os
from pathlib import Path


def _cache() -> Path:
    if chosen := os.environ.get("C2_CACHE"):
        return Path(os.path.expanduser(chosen)).resolve()
    return (Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "c2").resolve()


def fingerprint(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:8]


PACKAGE = Path(__file__).resolve().parents[1]
# An installed lab has c2's source too, without the tests. It must build the driver and the provider
# for its guests' kernel and rdma-core, which need not be the host's.
CHECKOUT = PACKAGE / "bundle" if (PACKAGE / "bundle").exists() else PACKAGE.parents[2]
INSTALLED = not (CHECKOUT / "tests").exists()
VERSION = (CHECKOUT / "VERSION").read_text().strip()
CACHE = _cache()
# A build is tied to the place of its source, and one version may be installed in several.
BUILD = CACHE / f"build-{VERSION}-{fingerprint(CHECKOUT)}" if INSTALLED else CHECKOUT / "build"
# What is built. For an installed lab that is a copy: source.mirror() says why.
SOURCE = BUILD / "source" if INSTALLED else CHECKOUT
TREE = CACHE / "trixie"
