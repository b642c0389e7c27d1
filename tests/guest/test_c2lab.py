# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab's commands, as a user types them."""

import os
import subprocess

from lab.paths import CHECKOUT


def c2lab(lab, *arguments, **options):
    environment = os.environ | {"C2_LAB": lab.files.name}
    command = [CHECKOUT / "tools/c2lab", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, timeout=60, **options)


def test_run_keeps_arguments_streams_and_status_apart(lab):
    script = 'printf "[%s]" "$@"; hostname >&2; exit 42'
    done = c2lab(lab, "run", "b", "--", "sh", "-c", script, "sh", "two words", "", "--", input=b"")
    assert (done.returncode, done.stdout, done.stderr) == (42, b"[two words][][--]", b"b\n")


def test_run_carries_binary_input(lab):
    data = bytes(range(256)) * 4096
    assert c2lab(lab, "run", "a", "--", "cat", input=data).stdout == data


def test_run_names_a_missing_program(lab):
    done = c2lab(lab, "run", "a", "--", "no-such-program", input=b"")
    assert done.returncode == 127
    assert b"no-such-program" in done.stderr


def test_shell_starts_in_the_shared_directory(lab):
    assert c2lab(lab, "shell", "a", input=b"pwd\n").stdout.decode() == f"{CHECKOUT}\n"


def test_status_shows_both_guests(lab):
    report = c2lab(lab, "status", check=True).stdout
    assert b"a: ready" in report
    assert b"b: ready" in report


def test_guests_have_no_route_out(lab):
    assert lab.a.run("ip route show default; ip -6 route show default").stdout == ""
