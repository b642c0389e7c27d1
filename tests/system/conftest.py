# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from c2lab.base.paths import CACHE, CHECKOUT
from dev import conda

pytest.register_assert_rewrite("newcomer")

from newcomer import Newcomer, can_have_an_ordinary_user  # noqa: E402


@pytest.fixture(scope="module")
def newcomer(request):
    """The parameter is "root", or "user", which is the default."""
    ordinary = getattr(request, "param", "user") == "user"
    if ordinary and not can_have_an_ordinary_user():
        pytest.skip("only the real root can give a new user a range of ids")
    with tempfile.TemporaryDirectory(prefix="newcomer-", dir=CACHE) as directory:
        yield Newcomer(Path(directory), ordinary)


@pytest.fixture(scope="session")
def conda_forge():
    if not conda.PROGRAM.exists():
        pytest.skip("the host has no micromamba")


@pytest.fixture(scope="module")
def old_system(conda_forge, tmp_path_factory):
    """The glibc of Enterprise Linux 8, BusyBox and one verbs program, with no libibverbs."""
    root = tmp_path_factory.mktemp("system")
    glibc = conda.ensure("sysroot_linux-64=2.28") / "x86_64-conda-linux-gnu/sysroot/lib64"
    shutil.copytree(glibc, root / "lib64", True, shutil.ignore_patterns("*.a", "*.o", "gconv"))
    for directory in "bin", "opt":
        (root / directory).mkdir()
    shutil.copy("/usr/bin/busybox", root / "bin")
    for applet in "cat", "sh":
        (root / "bin" / applet).symlink_to("busybox")
    shutil.copy(conda.ensure("rdma-core=53") / "bin/ibv_rc_pingpong", root / "opt")
    (root / "gone").touch()
    return root


@pytest.fixture
def work(tmp_path):
    (directory := tmp_path / "my work").mkdir()
    return directory


@pytest.fixture
def job(work):
    """Runs 'c2lab exec' there."""

    def run(*arguments):
        command = [CHECKOUT / "tools/c2lab", "exec", *arguments]
        done = subprocess.run(command, cwd=work, input="", capture_output=True, text=True)
        print(done.stdout, done.stderr)
        return done

    return run
