# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""rdma-core's own tests, held against the table of exceptions in the manual's testing.md."""

import fnmatch
import json
from pathlib import Path

import pytest

from c2lab.base.paths import BUILD
from probes import ROCE, RXE, documented

LEAST_PASSES = {"c2": 110, "roce": 135}


def documented_exceptions(device):
    port = "RoCE" if device == "roce" else "iWARP"
    return documented("internals/testing.md", "rdma-core's suite", where=rf"\| (Both|{port}) \|")


def run_suite(lab, patterns=()):
    """Return the names of those that pass, and for each of the others what it said."""
    lab.a.run("echo 8 >/proc/sys/vm/nr_hugepages")
    runner = Path(__file__).with_name("rdma_core_runner.py")
    report = lab.a.run(["python3", runner, *patterns], timeout=900).stdout
    lab.a.run("echo 0 >/proc/sys/vm/nr_hugepages")
    (BUILD / "reports").mkdir(exist_ok=True)
    (BUILD / f"reports/rdma-core-{lab.config.devices[0]}.jsonl").write_text(report)
    results = [json.loads(line) for line in report.splitlines()]
    others = {each["name"]: each["detail"] for each in results if each["outcome"] != "passed"}
    return [each["name"] for each in results if each["name"] not in others], others


@pytest.mark.long
@pytest.mark.lab("c2", ROCE)
def test_rdma_core_suite(lab):
    device = lab.config.devices[0]
    passed, others = run_suite(lab)
    excused = {each: fnmatch.filter(others, f"*{each}*") for each in documented_exceptions(device)}
    unexplained = sorted(set(others).difference(*excused.values()))
    assert not unexplained, "\n".join(f"{name}: {others[name]}" for name in unexplained)
    assert [pattern for pattern, names in excused.items() if not names] == []
    assert len(passed) >= LEAST_PASSES[device]


@pytest.mark.lab(RXE)
def test_rxe_passes_none_of_the_roce_ports_exceptions(lab):
    passed, others = run_suite(lab, documented_exceptions("roce"))
    assert others and not passed
