# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A machine on which c2 has never been: this Debian tree, with a new home directory."""

import re
import shutil
import subprocess
from pathlib import Path

from c2lab.base.paths import BUILD, CHECKOUT
from c2lab.system import tree

HOME = "/srv/home"
# pipx's choice. A build belongs to the place of the installation, so here they all share one.
VENV = f"{HOME}/.local/share/pipx/venvs/c2lab"
# Stands for GitHub's cache.
ARCHIVES = BUILD / "action-cache"

_PACKAGES = "mmdebstrap pipx python3-pip-whl python3-setuptools-whl python3-venv uidmap".split()
_UID = 1234
# The changes to /etc and /srv are in this mount namespace alone.
_ENTER = f"""
mount --bind "$1" /srv
mount -t tmpfs tmpfs /mnt
cp -a /etc /mnt
rm /mnt/etc/c2-tree
mount --bind /mnt/etc /etc
echo newcomer:x:{_UID}:{_UID}::{HOME}:/bin/bash >>/etc/passwd
echo newcomer:x:{_UID}: >>/etc/group
echo newcomer:100000:65536 | tee /etc/subuid >/etc/subgid
cd {HOME}
shift
exec "$@"
"""
_ENVIRONMENT = {
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "PATH": f"{VENV}/bin:{HOME}/.local/bin:/usr/bin:/usr/sbin",
    # pip takes what it needs from Debian's wheels.
    "PIP_FIND_LINKS": "/usr/share/python-wheels",
    "PIP_NO_INDEX": "1",
}
_COMMIT = "git add --all && git -c user.name=test -c user.email=test@example.com commit -qm test"
# The host's own settings must stay as they are, so sudo only takes notes, and sysctl answers as on
# Ubuntu 24.04.
_STAND_INS = {"sudo": 'echo "$*" >>~/sudo.log; [ "$1" != tee ] || cat', "sysctl": "echo 1"}


def can_have_an_ordinary_user():
    return Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]


class Newcomer:
    """The user has a clone of c2 in ~/c2, and Debian's pytest."""

    def __init__(self, directory, ordinary):
        tree.install(_PACKAGES)
        self.home = directory / "home"
        self.uid = _UID if ordinary else 0
        directory.chmod(0o755)
        unwanted = shutil.ignore_patterns(".git", ".*cache", "build", "__pycache__", "*.egg-info")
        shutil.copytree(CHECKOUT, self.home / "c2", ignore=unwanted)
        (self.home / "runner").mkdir()
        for name, script in _STAND_INS.items():
            (self.home / "runner" / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.home / "runner" / name).chmod(0o755)
        self._chown(self.home)
        self.run("git init -q c2")
        self.commit()

    def _chown(self, path):
        subprocess.run(["chown", "-hR", f"{self.uid}:{self.uid}", path], check=True)

    def run(self, script):
        """Return all the output of a script that succeeds."""
        ids = [f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        command = ["unshare", "--mount", "sh", "-ec", _ENTER, "sh", self.home.parent]
        done = subprocess.run(
            [*command, "setpriv", *ids, "bash", "-ec", f"exec 2>&1\n{script}"],
            env=_ENVIRONMENT,
            input="",
            stdout=subprocess.PIPE,
            text=True,
        )
        print(done.stdout)
        assert done.returncode == 0, script
        return done.stdout

    def give(self, path):
        """Copy a file or a directory to the user's home. Return the copy's path there."""
        subprocess.run(["cp", "-a", path, self.home], check=True)
        self._chown(self.home / path.name)
        return f"{HOME}/{path.name}"

    def commit(self):
        self.run(f"cd c2 && {_COMMIT}")

    def new_environment(self):
        self.run(f"rm -rf {VENV} ~/.local/bin && python3 -m venv --system-site-packages {VENV}")

    def run_action(self):
        """Take the steps of action.yml. Return whether the cache had the key, and the output."""
        self.new_environment()
        step = """
            export RUNNER_TEMP=~/runner GITHUB_OUTPUT=~/runner/output GITHUB_PATH=~/runner/path
            PATH=~/runner:$PATH c2/tools/lab/github-action
        """.rstrip()
        self.run(f"{step} install")
        outputs = dict(re.findall("(.*)=(.*)", (self.home / "runner/output").read_text()))
        archive = self.home / Path(outputs["archive"]).relative_to(HOME)
        saved = ARCHIVES / outputs["key"]
        if hit := saved.exists():
            shutil.copyfile(saved, archive)
        output = self.run(f"{step} prepare")
        if not hit:
            shutil.rmtree(ARCHIVES, ignore_errors=True)
            ARCHIVES.mkdir(parents=True)
            shutil.move(archive, saved.with_suffix(".partial")).rename(saved)
        archive.unlink(missing_ok=True)
        return hit, output
