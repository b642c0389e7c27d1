# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A shared directory behaves as on one machine, and gives a guest no more than its files."""

import os
import shutil
import stat
import subprocess

import pytest

from c2lab.base.paths import BUILD, CHECKOUT

APPEND = "for i in $(seq 200); do echo $h$i; done >>log"
MAP = """
import mmap
with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    assert memory[:4] == b"host"
    memory[4:9] = b"guest"
    assert file.read() == b"hostguest"
"""
# An ordinary user sees the shares through a further file system, which stays mounted.
USERS = [None, pytest.param("user", marks=[pytest.mark.long, pytest.mark.ends_lab])]


@pytest.mark.parametrize("user", USERS)
def test_appends_of_two_guests_are_all_kept(lab, tmp_path, user):
    writers = [g.start(APPEND, cwd=tmp_path, env={"h": g.name}, user=user) for g in lab.guests]
    for writer in writers:
        writer.wait()
    wanted = sorted(f"{name}{i}" for name in "ab" for i in range(1, 201))
    assert sorted((tmp_path / "log").read_text().split()) == wanted
    assert sorted(lab.a.run("cat log", cwd=tmp_path, user=user).stdout.split()) == wanted


@pytest.mark.parametrize("user", USERS)
def test_an_open_file_shows_both_sides_writes_at_once(lab, tmp_path, user):
    script = "exec 3>>log 4<log; echo guest >&3; cat <&4; read _; cat <&4"
    process = lab.a.start(script, cwd=tmp_path, user=user)
    assert process.read_line() == "guest"
    with (tmp_path / "log").open("r+") as log:
        assert log.read() == "guest\n"
        log.write("host\n")
    process.write(b"\n")
    assert process.read_line() == "host"


@pytest.mark.parametrize("user", USERS)
def test_a_shared_mapping_is_writable(lab, tmp_path, user):
    (tmp_path / "mapped").write_text("host.....")
    lab.a.run(["python3", "-IS", "-c", MAP], cwd=tmp_path, user=user)
    assert (tmp_path / "mapped").read_text() == "hostguest"


@pytest.mark.parametrize(
    "attempt",
    [
        "chmod u+s file",
        "chmod g+s file",
        """perl -e 'sysopen(F, "new", 0101, 04755) or exit 1'""",
        "mknod new b 8 0",
    ],
)
def test_a_guest_makes_only_plain_files(lab, tmp_path, attempt):
    (tmp_path / "file").touch(0o755)
    assert lab.a.run(attempt, cwd=tmp_path, check=False).status == 1
    found = {path.name: path.stat().st_mode for path in tmp_path.iterdir()}
    assert found == {"file": stat.S_IFREG | 0o755}


def test_owners_on_the_host_do_not_change(lab, tmp_path):
    (tmp_path / "others").touch()
    os.chown(tmp_path / "others", 1234, 1234)
    lab.a.run("touch own; chown 99:99 own; chown 0:0 others || true", cwd=tmp_path)
    owners = {path.name: (path.stat().st_uid, path.stat().st_gid) for path in tmp_path.iterdir()}
    assert owners == {"own": (os.getuid(), os.getgid()), "others": (1234, 1234)}


def test_the_build_is_read_only_though_it_lies_in_a_share(lab):
    assert lab.config.directory == str(CHECKOUT)
    refused = lab.a.run(["touch", BUILD / "from-a-guest"], check=False)
    assert "Read-only file system" in refused.stderr


def test_programs_run_from_a_share(lab, tmp_path):
    """Each start reads its program anew, into pages in which others have run."""
    programs = ["md5sum", "sort", "od", "tac"]
    for name in programs:
        shutil.copy(shutil.which(name), tmp_path)
    (tmp_path / "input").write_text("b\na\n")
    script = f"for _ in $(seq 10); do for p in {' '.join(programs)}; do ./$p input; done; done"
    wanted = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, text=True)
    assert lab.a.run(script, cwd=tmp_path, timeout=20).stdout == wanted
