# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Usage, in a guest: python3 rdma_core_runner.py [PATTERN...]

Runs the vendor-neutral tests that Debian ships with rdma-core, and prints a line of JSON for each.
Each has a process of its own, because pyverbs can crash while it tears objects down.
With patterns, it runs only the tests that have one of them in their names.
"""

import fnmatch
import gzip
import json
import os
import re
import signal
import sys
import tempfile
import unittest
from pathlib import Path

SHIPPED = Path("/usr/share/doc/rdma-core/tests")
VENDOR_TESTS = re.compile(r"test_(mlx5|efa|cuda)")
SECONDS_TO_A_TEST = 60


def unpack(directory):
    directory.mkdir()
    for path in SHIPPED.iterdir():
        if not VENDOR_TESTS.match(path.name):
            with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
                (directory / path.name.removesuffix(".gz")).write_bytes(file.read())


def flatten(suite):
    for member in suite:
        yield from flatten(member) if isinstance(member, unittest.TestSuite) else [member]


def outcome(test):
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    for kind, entries in ("failed", result.errors + result.failures), ("skipped", result.skipped):
        if entries:
            return kind, entries[0][1]
    return "passed", ""


def outcome_in_a_child(test):
    with tempfile.TemporaryFile("w+") as report:
        if not (child := os.fork()):
            os.setpgid(0, 0)
            os.dup2(2, 1)
            signal.alarm(SECONDS_TO_A_TEST)
            json.dump(outcome(test), report)
            report.flush()
            os._exit(0)
        # Some tests start processes of their own, which must not outlive them.
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        os.killpg(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        report.seek(0)
        return ("failed", f"ended with status {status}") if status else json.load(report)


def main():
    patterns, sys.argv[1:] = sys.argv[1:] or ["*"], []
    with tempfile.TemporaryDirectory() as directory:
        unpack(Path(directory, "tests"))
        sys.path[:1] = [directory, f"{directory}/tests"]
        import tests

        tests.parser.parse_args()
        for test in flatten(unittest.defaultTestLoader.loadTestsFromModule(tests)):
            name = test.id().removeprefix("tests.")
            if not any(fnmatch.fnmatch(name, f"*{pattern}*") for pattern in patterns):
                continue
            kind, detail = outcome_in_a_child(test)
            print(json.dumps({"name": name, "outcome": kind, "detail": detail}), flush=True)


if __name__ == "__main__":
    main()
