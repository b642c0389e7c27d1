# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Where the lab keeps its files."""

import os
from pathlib import Path


def _cache() -> Path:
    if chosen := os.environ.get("C2_CACHE"):
        return Path(chosen).resolve()
    return (Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "c2").resolve()


LAB = Path(__file__).resolve().parent
CHECKOUT = LAB.parent.parent
BUILD = CHECKOUT / "build"
CACHE = _cache()
TREE = CACHE / "trixie"
