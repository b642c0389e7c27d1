# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs each test of programs/*_test.cc in a guest, in a process of its own."""

import fnmatch
import re
import subprocess

import pytest

from c2lab.system import build, kernel
from probes import ROCE, RXE, documented, drop_cq_pool, eventually, resources
from rxe_failures import FIRST_FAILURES, first_failure

PROGRAM = build.PROGRAMS / "verbs_test"
CLASSIC_ONLY = re.compile(r"Classic\.")
ROCE_ONLY = re.compile(r"Roce")
# They are about TCP's ports, MPA's private data, Terminates, and what Linux leaves to iw_cm.
IWARP_ONLY = re.compile(
    r"NoReceive\.|ExtendedCm\.(LongestPrivateData|OffloadedPorts|TcpPort|DatagramService)|"
    r"ExtendedCm\.(LoopbackAddress|RequestsBeyondTheBacklog)|Isolation\.AConnectMayName"
)
ON_BOTH = re.compile(
    r"(Basic|RemoteError|LocalError)\..*/cm$|"
    r"(Cm|Completion|Count|Isolation|NoReceive|Registration|Size|Threads)\."
)
LONG = re.compile(
    r"Count\.(CompletionQueues|Regions|AddressHandles|Windows|Multicast)|OverFourGib|\.Largest"
)
LONG_ON_CLASSIC = re.compile(r"Count\.|Cm\.BothSidesDisconnectAtOnce")
# rxe advertises more of these than a guest has memory for.
NOT_ON_RXE = re.compile(
    r"(Extended)?Count\.|.*(OverFourGib|\.Largest)|.*Size\.(WorkQueue|SharedQueue|AnOrdinaryUser)|"
    # rxe cannot clean up after this one (quirks.md).
    r"Datagram\.AGroupUnderTwoLids"
)
MILLION_PAGES = re.compile(r"OverFourGib|LargestMessage")
COUNTS_OBJECTS = re.compile(r"Count\.|Scale\.|Cm\.BothSidesDisconnectAtOnce")


def all_cases():
    if not PROGRAM.exists():
        pytest.fail(f"{PROGRAM} is missing: 'make test' builds it", pytrace=False)
    listing = subprocess.check_output([PROGRAM, "--gtest_list_tests"], text=True)
    for suite, names in re.findall(r"^(\w+\.)\n((?:  .*\n)+)", listing, re.MULTILINE):
        yield from (suite + line.split()[0] for line in names.splitlines())


# test_checks.py runs those.
CASES = [case for case in all_cases() if not case.startswith("Starved.")]


def start_case(guest, case):
    if case.startswith("DmaBuf."):
        guest.run("[ -e /dev/udmabuf ] || modprobe udmabuf")
    if case.endswith("HugePages"):
        guest.run("echo 3 >/proc/sys/vm/nr_hugepages")
    return guest.start([PROGRAM, f"--gtest_filter={case}"])


def run_case(guest, case):
    if "Count." in case:
        drop_cq_pool(guest)
    before = resources(guest) if COUNTS_OBJECTS.search(case) else None
    assert "[  PASSED  ] 1 test." in start_case(guest, case).wait(timeout=180).stdout
    if before:
        assert eventually(lambda: resources(guest) == before), resources(guest)


def cases_but(*patterns):
    return [case for case in CASES if not any(pattern.match(case) for pattern in patterns)]


def marked(case, long):
    return pytest.param(case, marks=[pytest.mark.long] if long.search(case) else [])


@pytest.mark.parametrize(
    "case", [marked(case, LONG) for case in cases_but(CLASSIC_ONLY, ROCE_ONLY)]
)
def test_extended(lab, case):
    run_case(lab.a, case)


@pytest.mark.lab(ROCE)
@pytest.mark.parametrize("case", cases_but(CLASSIC_ONLY, IWARP_ONLY))
def test_roce(lab, case):
    if lab.config.kernel == kernel.DEBUG and MILLION_PAGES.search(case):
        pytest.skip("Linux's DMA checks stall the guest while they unmap so many pages (quirks.md)")
    run_case(lab.a, case)


RXE_CASES = cases_but(CLASSIC_ONLY, IWARP_ONLY, NOT_ON_RXE)


def covers(name, case):
    return fnmatch.fnmatch(case.partition("/")[0], name)


@pytest.mark.lab(RXE)
@pytest.mark.parametrize("case", RXE_CASES)
def test_rxe(lab, case):
    """The manual lists exactly the cases in which rxe differs, and it fails them as it says."""
    result = start_case(lab.a, case).wait(timeout=180, check=False)
    listed = [name for name in FIRST_FAILURES if covers(name, case)]
    if listed:
        assert re.search(FIRST_FAILURES[listed[0]], first_failure(result)), result
    else:
        assert result.status == 0 and "[  PASSED  ] 1 test." in result.stdout, result


@pytest.mark.lab(RXE)
def test_each_difference_in_the_manual_is_tried_on_rxe(lab):
    listed = documented("guide/coming-from-rxe.md", "Where they differ", column=-1)
    assert sorted(listed) == sorted(FIRST_FAILURES)
    assert [name for name in listed if not any(covers(name, case) for case in RXE_CASES)] == []


@pytest.mark.lab("classic")
@pytest.mark.parametrize(
    "case",
    [
        marked(case, LONG_ON_CLASSIC)
        for case in CASES
        if CLASSIC_ONLY.match(case) or ON_BOTH.match(case)
    ],
)
def test_classic(lab, case):
    run_case(lab.a, case)
