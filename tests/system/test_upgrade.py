# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The present lab, on a cache that the last release's lab made."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from c2lab.base.paths import CACHE, CHECKOUT
from c2lab.system import tree

# It takes the history, which a shallow clone or an archive lacks.
RELEASE = "944d377"

# A lab that finds /etc/c2-tree takes the system that it runs on for its own tree.
HIDE_THE_TREE = """
mount -t tmpfs tmpfs /mnt
cp -a /etc /mnt
rm /mnt/etc/c2-tree
mount --bind /mnt/etc /etc
exec "$@"
"""


def c2lab(cache, checkout, *arguments):
    as_on_a_host = ["unshare", "--mount", "sh", "-ec", HIDE_THE_TREE, "sh"]
    command = [*as_on_a_host, "env", f"C2_CACHE={cache}", checkout / "tools/c2lab", *arguments]
    return subprocess.check_output(command, cwd=checkout, stdin=subprocess.DEVNULL, text=True)


def test_present_lab_keeps_the_cache_and_the_packages_that_users_added(tmp_path):
    tree.install(["mmdebstrap"])
    released, present = tmp_path / "released", tmp_path / "present"
    git = ["git", "-c", "safe.directory=*"]
    subprocess.run([*git, "clone", "--quiet", "--no-checkout", CHECKOUT, released], check=True)
    subprocess.run([*git, "checkout", "--quiet", RELEASE], cwd=released, check=True)
    # A copy has a build of its own, whose compiler is that cache's.
    shutil.copytree(CHECKOUT, present, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))

    with tempfile.TemporaryDirectory(prefix="upgrade-", dir=CACHE) as cache:
        # With rxe the release has nothing to build.
        c2lab(cache, released, "prepare", "--device", "rxe", "--package", "hello")
        Path(cache, "trixie/etc/witness").write_text("this is the release's tree\n")
        client = "hello; cat /etc/witness; ibv_devices; rping -c -a a -C 2 -v"
        report = c2lab(cache, present, "exec", "--server", "rping -s -C 2", "--client", client)
        assert "Hello, world!" in report and "this is the release's tree" in report
        assert report.count("ping data") == 2 and "c2_0" in report
        assert "hello" in Path(cache, "trixie/var/lib/c2-packages").read_text().split()
