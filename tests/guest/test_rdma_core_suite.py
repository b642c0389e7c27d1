# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""rdma-core's own tests, held against the table of exceptions in Documentation/testing.md."""

import fnmatch
import json
import re
from pathlib import Path

import pytest

from c2lab.paths import BUILD, CHECKOUT

LEAST_PASSES = 110


def documented_exceptions():
    manual = (CHECKOUT / "Documentation/testing.md").read_text()
    rows = manual.partition("## rdma-core's suite")[2].partition("\n## ")[0].splitlines()
    cells = [row.split("|")[1] for row in rows if row.startswith("| `")]
    return [pattern for cell in cells for pattern in re.findall(r"`(.+?)`", cell)]


@pytest.mark.long
def test_rdma_core_suite(lab):
    lab.a.run("echo 8 >/proc/sys/vm/nr_hugepages")
    runner = Path(__file__).with_name("rdma_core_runner.py")
    report = lab.a.run(["python3", runner], timeout=900).stdout
    (BUILD / "reports").mkdir(exist_ok=True)
    (BUILD / "reports/rdma-core.jsonl").write_text(report)
    results = [json.loads(line) for line in report.splitlines()]
    others = {each["name"]: each["detail"] for each in results if each["outcome"] != "passed"}

    excused = {each: fnmatch.filter(others, f"*{each}*") for each in documented_exceptions()}
    unexplained = sorted(set(others).difference(*excused.values()))
    assert not unexplained, "\n".join(f"{name}: {others[name]}" for name in unexplained)
    assert [pattern for pattern, names in excused.items() if not names] == []
    assert len(results) - len(others) >= LEAST_PASSES
