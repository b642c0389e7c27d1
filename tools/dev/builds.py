# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The builds that only the tests need."""

from collections.abc import Sequence

from c2lab.base.paths import BUILD
from c2lab.system import rdma_core
from c2lab.system.build import USER, cmake, ensure_rdma_core

UNIT = BUILD / "unit"
FUZZ = BUILD / "fuzz"

# Before a command, this gives it only CPU time that nothing else wants. Linux may share the CPUs
# out among sessions first, and each lab has one of its own.
IN_IDLE_TIME = (
    *("setsid", "--wait", "sh", "-c", 'echo 19 >/proc/self/autogroup; exec "$@"', "sh"),
    *("chrt", "--idle", "0"),
)


def user_space() -> None:
    ensure_rdma_core()
    cmake("user space", USER, ["-DC2_TESTS=ON", "-DC2_LINK=ON", *rdma_core.CMAKE_OPTIONS])


def unit_tests() -> None:
    cmake("the unit tests", UNIT, ["-DC2_UNIT_TESTS=ON"])


def fuzzers(targets: Sequence[str]) -> None:
    clang = ["-DCMAKE_C_COMPILER=clang-19", "-DCMAKE_CXX_COMPILER=clang++-19"]
    cmake("the fuzzers", FUZZ, ["-DC2_UNIT_TESTS=ON", "-DC2_FUZZ=ON", *clang], targets)
