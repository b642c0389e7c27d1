# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""How results are read and summed up."""

from c2lab.base.steps import LabError
from dev import workloads
from dev.check import Tally

JUNIT = """<testsuite>
<testcase name="good"/><testcase name="bad"><failure/></testcase>
<testcase name="broken"><error/></testcase><testcase name="left"><skipped/></testcase>
</testsuite>"""


def test_tally_counts_a_junit_report(tmp_path):
    report = tmp_path / "suite.xml"
    tally = Tally()
    tally.run_suite(["sh", "-c", 'echo "$1" >"$2"; exit 1', "sh", JUNIT, report], report)
    assert tally.failures == ["suite: bad", "suite: broken"]
    assert tally.summary().splitlines()[-1] == "1 passed, 2 failed"


def test_suite_that_dies_is_a_failure_despite_an_old_report(tmp_path):
    report = tmp_path / "suite.xml"
    report.write_text('<testsuite><testcase name="stale"/></testsuite>')
    tally = Tally()
    tally.run_suite(["false"], report)
    assert tally.summary().endswith("0 passed, 1 failed")


def test_suite_gets_its_variables_and_is_named_when_it_dies(tmp_path):
    tally = Tally()
    tally.run_suite(["sh", "-c", "exit $STATUS"], tmp_path / "suite.xml", STATUS="3")
    assert tally.failures == ["suite: sh exited with 3"]


def test_failed_stage_is_named():
    def stage():
        raise LabError("findings")

    tally = Tally()
    assert not tally.attempt(stage)
    assert tally.failures == ["stage"]


def test_perftest_rows():
    report = " GID: 02:194\n #bytes #iterations t_min\n 64  1000  1.5\t2.5\n 128 5 3.0\n----\n"
    assert workloads.perftest_rows(report) == {64: [1000, 1.5, 2.5], 128: [5, 3.0]}
