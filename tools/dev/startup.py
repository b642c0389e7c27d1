# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Times a warm 'c2lab exec' of two trivial commands, in turn with the last release's."""

import statistics
import time
from pathlib import Path

from c2lab import build, kernel
from c2lab.paths import CHECKOUT
from c2lab.steps import output, run_main

from . import release

_ROUNDS = 5


def _time(checkout: Path) -> float:
    start = time.monotonic()
    output([checkout / "tools/c2lab", "exec", "--server", "true", "--client", "true"])
    return time.monotonic() - start


def main() -> int:
    build.user_space()
    release.ensure_built(kernel.DEFAULT)
    checkouts = {f"release {release.NAME}": release.SOURCE, "this tree": CHECKOUT}
    # The first round warms both up.
    rounds = [list(map(_time, checkouts.values())) for _ in range(1 + _ROUNDS)][1:]
    for name, seconds in zip(checkouts, zip(*rounds)):
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
        print(f"{name}: {statistics.median(seconds):.1f} s ({spread})")
    return 0


if __name__ == "__main__":
    run_main(main)
