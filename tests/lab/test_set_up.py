# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the lab decides before a boot: what to build, on which system, with which accelerator."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from c2lab import Lab, LabError
from c2lab.base import state
from c2lab.base.config import Config
from c2lab.base.paths import CHECKOUT, PACKAGE
from c2lab.base.steps import locked, output
from c2lab.diagnosis import evidence
from c2lab.machines import accelerator, lifecycle, shares
from c2lab.system import source, tree


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_a_mirror_touches_only_what_has_changed(tmp_path):
    origin, copy = tmp_path / "origin/include", tmp_path / "copy/include"
    for name in ("same", "changed", "gone"):
        write(origin / name, "old")
    source.mirror(origin.parent, copy.parent)
    for path in copy.iterdir():
        os.utime(path, (1, 1))
    write(origin / "same", "old")
    os.utime(write(origin / "changed", "new"), (1, 1))
    (origin / "gone").unlink()
    source.mirror(origin.parent, copy.parent)
    found = {path.name: (path.read_text(), path.stat().st_mtime > 1) for path in copy.iterdir()}
    assert found == {"same": ("old", False), "changed": ("new", True)}


def test_a_stamp_ends_with_a_changed_input_or_a_lost_product(tmp_path):
    given, made = write(tmp_path / "given"), write(tmp_path / "made")

    def stamp():
        return source.Stamp(tmp_path / "stamp", [given])

    for spoil in (lambda: given.write_text("new"), made.unlink):
        stamp().record([made])
        assert stamp().is_current([made])
        spoil()
        assert not stamp().is_current([made])


def test_a_lab_that_has_its_packages_waits_for_no_installation(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "CACHE", tmp_path)
    with ThreadPoolExecutor(1) as pool, locked(tmp_path / "tree.lock"):
        pool.submit(tree.install, ["perftest"]).result(20)


def test_a_package_that_has_gone_is_installed_again(tmp_path, monkeypatch):
    entry = "Package: {}\nStatus: {}\nProvides: {}\n\n"
    entries = [
        entry.format("busybox-static", "deinstall ok config-files", "nothing"),
        entry.format("mawk", "install ok installed", "awk (= 1), other"),
    ]
    write(tmp_path / "var/lib/dpkg/status", "".join(entries))
    monkeypatch.setattr(tree, "TREE", tmp_path)
    monkeypatch.setattr(tree, "_INSTALLED", write(tmp_path / "list", "busybox-static awk mawk/sid"))
    assert tree._installed() == {"awk", "mawk/sid"}


def test_a_build_sees_only_the_variables_that_it_needs(monkeypatch):
    for name in "CXXFLAGS", "KCFLAGS", "CMAKE_BUILD_TYPE", "https_proxy":
        monkeypatch.setenv(name, "the-callers")
    command = tree.command(["env"])
    assert "the-callers" not in str(command)
    assert re.findall("(.*)=the-callers", output(command)) == ["https_proxy"]


def test_the_labs_own_files_are_read_only_within_a_share(monkeypatch):
    home = Path("/home/alice")
    own = {"CACHE": "cache", "BUILD": "cache/build", "PACKAGE": "lab", "CHECKOUT": "lab/bundle"}
    for name, path in own.items():
        monkeypatch.setattr(shares, name, home / path)
    config = Config([], directory=str(home), shares=[f"{home}/work", f"{home}/cache/mine"])
    wanted = {"": True, "cache": False, "cache/mine": True, "lab": False}
    assert shares.access(config) == {home / path: wanted[path] for path in wanted}
    config = Config([], directory=f"{home}/work")
    wanted = {"work": True, "cache/build": False, "lab/bundle": False}
    assert shares.access(config) == {home / path: wanted[path] for path in wanted}


def test_logs_only_add_to_a_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "BUILD", tmp_path)
    (logs := tmp_path / "logs").mkdir(0o700)
    for name in "first", "second":
        write((files := state.LabFiles(name)).log, name)
        place = evidence.keep(files, logs).rpartition(" ")[2]
        assert Path(place, "lab.log").read_text() == name
    assert (logs / "lab.log").read_text() == "first" and logs.stat().st_mode & 0o777 == 0o700


def test_a_users_tree_has_none_of_the_projects_own_tools():
    own = tree.listed(CHECKOUT / "tools/dev/packages.txt")
    assert "clang-tidy" in own and own.isdisjoint(tree.listed(PACKAGE / "system/packages.txt"))


@pytest.mark.parametrize(
    "packages, device, cause",
    [
        (None, "c2", "not of the Debian family"),
        ({"libc6": "2.36 arm64"}, "c2", "no libc6 for amd64"),
        ({"libc6": "2.36 amd64"}, "c2", "Install libibverbs1"),
        ({"libc6": "2.31 amd64", "libibverbs1": "28.0-1 amd64"}, "roce", "is 28.0-1, and c2's"),
        ({"libc6": "2.36 amd64", "libibverbs1": "44.0-2 amd64"}, "rxe", "ibverbs-providers"),
    ],
)
def test_a_system_that_cannot_work_is_told_why(tmp_path, packages, device, cause):
    write(tmp_path / "usr/bin/sh")
    (tmp_path / "bin").symlink_to("/usr/bin")
    entry = "Package: {}\nStatus: install ok installed\nVersion: {}\nArchitecture: {}\n\n"
    if packages:
        entries = [entry.format(name, *packages[name].split()) for name in packages]
        write(tmp_path / "var/lib/dpkg/status", "".join(entries))
    with pytest.raises(LabError, match=cause):
        Lab(root=tmp_path, device=device)


@pytest.fixture
def kvm(tmp_path, monkeypatch):
    """A plain file stands for the device."""
    monkeypatch.setattr(accelerator, "DEVICE", write(tmp_path / "kvm"))
    monkeypatch.setattr(accelerator, "VERDICT", tmp_path / "verdict")
    return accelerator.DEVICE


def test_without_kvm_auto_takes_tcg_and_kvm_fails(kvm):
    kvm.unlink()
    assert accelerator.choose("auto") == "tcg"
    with pytest.raises(LabError, match="this host has no"):
        accelerator.choose("kvm")


def test_a_missing_permission_gets_its_remedy(kvm, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "For faster guests, run: sudo " in accelerator.explain("auto", "tcg")


@pytest.mark.parametrize(
    "wish, working, tried, verdict",
    [
        ("auto", ["kvm", "tcg"], ["kvm"], "kvm"),
        ("auto", ["tcg"], ["kvm", "tcg"], "tcg"),
        ("auto", [], ["kvm", "tcg"], "kvm"),
        ("kvm", ["tcg"], ["kvm"], "kvm"),
    ],
)
def test_only_auto_falls_back_to_tcg(kvm, monkeypatch, wish, working, tried, verdict):
    boots = []

    def boot(files, config, products, chosen, owned):
        boots.append(chosen)
        if chosen not in working:
            raise LabError("RDMA does not work")
        return chosen

    monkeypatch.setattr(lifecycle, "_boot", boot)
    monkeypatch.setattr(lifecycle.build, "for_lab", lambda config: [])
    accelerator.remember("kvm")
    lab = Lab(name="never-up", accel=wish)
    if tried[-1] in working:
        lab.up()
    else:
        pytest.raises(LabError, lab.up)
    assert (boots, accelerator.choose("auto")) == (tried, verdict)
