# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs each case of programs/*_test.cc in a guest, in a process of its own.

A comment after the name of a case says on which devices it runs, as in "// on roce c2, long". A
long one makes very many objects or takes a minute, and a huge one registers a million pages.
"""

import fnmatch
import re
import subprocess
from pathlib import Path

import pytest

from c2lab.guests import Process
from c2lab.system import build, kernel
from probes import documented, drop_cq_pool, eventually, long, resources
from rxe_failures import FIRST_FAILURES, first_failure

PROGRAM = build.PROGRAMS / "verbs_test"
GROUPS = {"all": "roce rxe c2 classic", "none": ""}
SOURCE = "".join(map(Path.read_text, Path(__file__).with_name("programs").glob("*_test.cc")))
WITH_SWAP = 'mkswap -q /dev/ram2; swapon /dev/ram2; trap "swapoff /dev/ram2" EXIT; "$@"'
WITH_LITTLE_MEMORY = """
mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
cd /sys/fs/cgroup
echo +memory >cgroup.subtree_control
mkdir -p small
echo 8M >small/memory.high
echo $$ >small/cgroup.procs
exec "$@"
"""


def listed_cases():
    if not PROGRAM.exists():
        pytest.fail(f"{PROGRAM} is missing: 'make test' builds it", pytrace=False)
    listing = subprocess.check_output([PROGRAM, "--gtest_list_tests"], text=True)
    for suite, names in re.findall(r"^(\w+\.)\n((?:  .*\n)+)", listing, re.MULTILINE):
        yield from (suite + line.split()[0] for line in names.splitlines())


def devices_and_size(case):
    name, _, link = case.partition("/")
    comment = re.search(rf"\({name.replace('.', ', ')}\) // on ([\w ]+)(, long|, huge)?\n", SOURCE)
    assert comment, f"{name} does not say on which devices it runs"
    devices = set(GROUPS.get(comment[1], comment[1]).split())
    assert devices <= set(GROUPS["all"].split()), comment[0]
    return devices & {"roce", "rxe"} if link == "gid" else devices, (comment[2] or "")[2:]


CASES = {case: devices_and_size(case) for case in listed_cases()}
RXE_CASES = [case for case, (devices, _) in CASES.items() if "rxe" in devices]


def start_case(guest, case, env=None):
    if case.startswith("DmaBuf."):
        guest.run("[ -e /dev/udmabuf ] || modprobe udmabuf")
    if case.endswith("HugePages"):
        guest.run("echo 3 >/proc/sys/vm/nr_hugepages")
    command = [PROGRAM, f"--gtest_filter={case}"]
    if case.startswith("Invalidation."):
        guest.run("[ -e /dev/ram3 ] || modprobe brd")
    if case.endswith("MemoryPressure"):
        command = ["sh", "-ec", WITH_LITTLE_MEMORY, "sh", *command]
    if case.endswith(("Swapping", "MemoryPressure")):
        command = ["sh", "-ec", WITH_SWAP, "sh", *command]
    return guest.start(command, env=env)


def run_case(lab, case):
    _, size = CASES[case]
    if size == "huge" and lab.config.kernel == kernel.DEBUG:
        pytest.skip("Linux's DMA checks stall the guest while they unmap so many pages (quirks.md)")
    if size:
        drop_cq_pool(lab.a)
        before = resources(lab.a)
    assert "[  PASSED  ] 1 test." in start_case(lab.a, case).wait(timeout=180).stdout
    assert not size or eventually(lambda: resources(lab.a) == before), resources(lab.a)


def cases_of(device):
    cases = [long(case) if size else case for case, (on, size) in CASES.items() if device in on]
    return pytest.mark.parametrize("case", cases)


@cases_of("roce")
def test_roce(lab, case):
    run_case(lab, case)


@pytest.mark.lab("c2")
@cases_of("c2")
def test_iwarp(lab, case):
    run_case(lab, case)


@pytest.mark.lab("classic")
@cases_of("classic")
def test_classic(lab, case):
    run_case(lab, case)


def covers(name, case):
    return fnmatch.fnmatch(case.partition("/")[0], name)


@pytest.mark.lab(long("rxe"))
@pytest.mark.parametrize("case", RXE_CASES)
def test_rxe(lab, case):
    """The manual lists exactly the cases in which rxe differs, and it fails them as it says."""
    listed = [name for name in FIRST_FAILURES if covers(name, case)]
    # Many of them wait for what rxe never does.
    env = {"PATIENCE_MS": str(int(4000 * Process.patience))} if listed else None
    result = start_case(lab.a, case, env).wait(timeout=180, check=False)
    if listed:
        assert re.search(FIRST_FAILURES[listed[0]], first_failure(result)), result
    else:
        assert result.status == 0 and "[  PASSED  ] 1 test." in result.stdout, result


@pytest.mark.lab(long("rxe"))
def test_each_difference_in_the_manual_is_tried_on_rxe(lab):
    listed = documented("guide/coming-from-rxe.md", "Where they differ", column=-1)
    assert sorted(listed) == sorted(FIRST_FAILURES)
    assert [name for name in listed if not any(covers(name, case) for case in RXE_CASES)] == []
