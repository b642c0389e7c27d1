# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""action.yml and its script, with stand-ins for GitHub's cache and for sudo."""

import shutil
import subprocess
import textwrap

import pytest

from c2lab.base.paths import CHECKOUT
from c2lab.system import tree
from dev import conda
from newcomer import ARCHIVES, VENV

# actionlint checks the steps of workflows alone.
AS_A_WORKFLOW = """on:
  workflow_call:
    inputs:
      options: {type: string}
jobs:
  action:
    runs-on: ubuntu-24.04
    steps:
"""


@pytest.mark.usefixtures("conda_forge")
def test_actionlint_accepts_the_action_and_the_workflow(tmp_path):
    for name in (".git", ".github/workflows"):
        (tmp_path / name).mkdir(parents=True)
    action = (CHECKOUT / "action.yml").read_text()
    workflow = (CHECKOUT / "Documentation/examples/workflow.yml").read_text()
    (tmp_path / "action.yml").write_text(action)
    for name, text in {
        "as-it-is": workflow,
        "with-this-action": workflow.replace("OWNER/c2@main", "./"),
        "steps": AS_A_WORKFLOW + textwrap.indent(action.partition("  steps:\n")[2], "  "),
    }.items():
        (tmp_path / f".github/workflows/{name}.yml").write_text(text)
    subprocess.run([conda.ensure("actionlint") / "bin/actionlint"], cwd=tmp_path, check=True)


def test_a_first_job_sets_all_up_and_the_next_one_nothing(newcomer):
    shutil.rmtree(ARCHIVES, ignore_errors=True)
    hit, output = newcomer.run_action()
    assert not hit and "making a Debian" in output and "building the driver" in output
    assert (newcomer.home / "runner/path").read_text() == f"{VENV}/bin\n"
    as_root = (newcomer.home / "sudo.log").read_text()
    assert "apparmor_restrict_unprivileged_userns=0" in as_root
    kvm_is_closed = "closed" in newcomer.run("[ ! -e /dev/kvm ] || [ -w /dev/kvm ] || echo closed")
    assert ("udevadm trigger" in as_root) == kvm_is_closed

    status = (newcomer.home / ".cache/c2/trixie/var/lib/dpkg/status").read_text()
    for package in tree.listed(CHECKOUT / "tools/dev/packages.txt"):
        assert f"Package: {package}\n" not in status

    shutil.rmtree(newcomer.home / ".cache")
    assert newcomer.run_action() == (True, "")
