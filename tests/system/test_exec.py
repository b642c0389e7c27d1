# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""'c2lab exec' with the options of a real job."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from c2lab import build
from c2lab.paths import CHECKOUT

MPIRUN = ["mpirun", "--host", "a,b,c,d"]


@pytest.fixture
def work(tmp_path):
    (directory := tmp_path / "my work").mkdir()
    return directory


@pytest.fixture
def job(work):
    def run(*arguments):
        command = [CHECKOUT / "tools/c2lab", "exec", *arguments]
        done = subprocess.run(command, cwd=work, input="", capture_output=True, text=True)
        print(done.stdout, done.stderr)
        return done

    return run


@pytest.fixture
def program(work):
    source = CHECKOUT / "tests/guest/programs/mpi_exchange.c"
    subprocess.run(["mpicc.openmpi", "-o", work / "program", source], check=True)
    return "./program"


def test_one_command_with_options_as_people_type_them(job, work, monkeypatch):
    (other := work.with_name("other, too")).mkdir()
    monkeypatch.setenv("PASSED", "on")
    script = 'echo "$(id -un) $SET $PASSED" | tee here >"$1/there"; ssh b "id -un; echo \\$SET"'
    done = job(
        *("--memory", "2GiB", "--device", "RoCE", "--accel", "TCG", "--timeout", "2m", "--user"),
        *("--share", other, "--env", "SET=a b", "--env", "PASSED", "--", "sh", "-c", script),
        *("sh", other),
    )
    assert (done.returncode, done.stdout) == (0, "user\na b\n")
    assert (work / "here").read_text() == (other / "there").read_text() == "user a b on\n"
    assert "using TCG" in done.stderr and "warning: no RDMA bytes" in done.stderr


def test_a_warm_job_prints_no_step_and_a_timeout_is_124(job):
    subprocess.run([CHECKOUT / "tools/c2lab", "prepare"], check=True)
    done = job("--nodes", "1", "--timeout", "1s", "--", "sleep", "600")
    assert done.returncode == 124 and "timed out after 1 s" in done.stderr
    assert not re.search("building|configuring|installing", done.stderr)
    logs = Path(re.search("the logs and findings are in (.*)", done.stderr)[1])
    assert (logs / "a-console.log").exists()


@pytest.mark.parametrize("options, status", [([], 0), (["--wait-server"], 124)])
def test_a_server_that_hangs(job, options, status):
    done = job(*options, "--server", "rping -s -C 1; sleep 600", "--client", "rping -c -a a -C 1")
    assert done.returncode == status
    assert "no RDMA bytes" not in done.stderr


def test_a_failure_keeps_logs_findings_and_core_dumps(job, work):
    done = job(
        *("--device", "roce", "--logs", "the logs", "--server", "ibv_rc_pingpong -g 0 -s 64"),
        *("--client", "ibv_rc_pingpong -g 0 -s 128 a; kill -SEGV $$"),
    )
    logs = work / "the logs"
    assert done.returncode == 128 + 11
    assert "with 1 core dump, are in the logs" in done.stderr
    assert "receive-too-short" in done.stderr
    assert json.loads((logs / "findings.json").read_text())[0]["kind"] == "receive-too-short"
    (core,) = logs.glob("b-sh.*.core")
    assert b"CORE" in subprocess.check_output(["readelf", "--file-header", core])
    assert (logs / "b-c2emu.log").exists()


@pytest.mark.parametrize("device", ["roce", "c2"])
def test_mpirun_uses_rdma(job, program, device):
    done = job("--device", device, "--nodes", "4", "--require-rdma", "--", *MPIRUN, program)
    assert (done.returncode, done.stdout) == (0, "4 ranks, 0 errors\n")


def test_mpirun_over_tcp_fails_where_rdma_is_required(job, program):
    command = [*MPIRUN, "--mca", "pml", "ob1", "--mca", "btl", "tcp,self", program]
    done = job("--device", "roce", "--nodes", "4", "--require-rdma", "--", *command)
    assert (done.returncode, done.stdout) == (1, "4 ranks, 0 errors\n")
    assert "error: no RDMA bytes were moved" in done.stderr


def test_a_hazard_fails_the_job_unless_it_is_suppressed(job):
    program = build.USER / "gallery/forward_without_fence"
    arguments = ["--check", "--server", program, "--client", f"{program} a"]
    done = job(*arguments)
    assert done.returncode == 1 and "[hazard: unfenced-read]" in done.stderr
    done = job("--suppress", "unfenced-read", *arguments)
    assert done.returncode == 0 and "hazard" not in done.stderr
