# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The present lab, on a cache that the last release's lab made."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from c2lab.paths import CACHE, CHECKOUT
from c2lab.steps import step
from dev import release

# The present tree needs a build of its own, since its compiler is then another cache's.
PRESENT = release.DIRECTORY / "present"


@pytest.fixture
def cache():
    """A copy, so that the next run too finds a cache that the present lab has never seen."""
    original = release.ensure_cache()
    with tempfile.TemporaryDirectory(prefix="upgrade-", dir=CACHE) as directory:
        step("copying that cache", ["cp", "-a", "--reflink=auto", f"{original}/.", directory])
        yield Path(directory)


def copy_present_tree():
    for stale in PRESENT.glob("*"):
        if stale.is_dir() and stale.name != "build":
            shutil.rmtree(stale)
    unwanted = shutil.ignore_patterns(".*", "build", "__pycache__")
    shutil.copytree(CHECKOUT, PRESENT, ignore=unwanted, dirs_exist_ok=True)


def test_present_lab_keeps_the_cache_and_the_packages_that_users_added(cache):
    def c2lab(checkout, *arguments):
        command = release.as_on_a_host(cache, checkout / "tools/c2lab", *arguments)
        done = subprocess.run(
            command, cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    # With rxe the release has nothing to build.
    job = ["--server", "rping -s -C 2", "--client", "hello && rping -c -a a -C 2 -v"]
    added = c2lab(release.SOURCE, "exec", "--device", "rxe", "--package", "hello", *job)
    assert "Hello, world!" in added
    (cache / "trixie/etc/witness").write_text("this is the release's tree\n")

    copy_present_tree()
    job[-1] += " && cat /etc/witness && ibv_devices"
    report = c2lab(PRESENT, "exec", *job)
    assert "Hello, world!" in report and "this is the release's tree" in report
    assert report.count("ping data") == 2 and "c2_0" in report
    assert "hello" in (cache / "trixie/var/lib/c2-packages").read_text().split()
