# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
import subprocess
import tempfile
from pathlib import Path

import pytest

from c2lab.base.paths import CACHE, CHECKOUT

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
