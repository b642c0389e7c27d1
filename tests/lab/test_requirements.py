# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A kernel or a compiler that will not do gets one message."""

import subprocess

import pytest

from c2lab.system import build, kernel


@pytest.mark.parametrize(
    "variable, message",
    [
        ("PATCHLEVEL=1", "needs Linux 6.12 or later, and this is 6.1"),
        ("CONFIG_INFINIBAND_USER_ACCESS=", "needs a kernel with CONFIG_INFINIBAND_USER_ACCESS"),
        ("CC=clang-19", "needs GCC 14 or later"),
    ],
)
def test_one_message(tmp_path, variable, message):
    command = [*build.module_command(kernel.find(), tmp_path), variable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and done.stderr.count("iw_c2 needs") == 1 and message in done.stderr
    assert not list(tmp_path.rglob("*.o"))
