# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds that nothing else makes: for another architecture, and one source at a time.

They take only CPU time that nothing else wants, so that guest tests can run meanwhile.
"""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from c2lab.base.paths import CHECKOUT
from c2lab.base.steps import output, step
from c2lab.system import build, kernel, tree
from dev.builds import IN_IDLE_TIME

INSTALLED = "/usr/src/rdma-core"
# Unpacked only: installing them would take a second architecture's compiler along.
FETCH_HEADERS = """
mkdir -p lists/partial
options="-o APT::Architectures=arm64 -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD"
apt-get $options update
apt-get $options download "linux-headers-$1:arm64"
dpkg-deb --extract linux-headers-*.deb .
for shared in /usr/src/linux-headers-*-common; do ln -s "$shared" usr/src; done
ln -s /usr/lib/linux-kbuild-* usr/lib
"""


def test_the_module_cross_compiles_for_arm64(tmp_path):
    tree.install(["g++-aarch64-linux-gnu"])
    release = kernel.find().release.replace("amd64", "arm64")
    step("fetching arm64 headers", ["sh", "-ec", FETCH_HEADERS, "sh", release], cwd=tmp_path)
    target = kernel.Kernel(release, tmp_path / f"usr/src/linux-headers-{release}")
    command = [*IN_IDLE_TIME, *build.module_command(target, tmp_path / "module")]
    log = step("cross-compiling", [*command, "ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"])
    assert "warning" not in log.lower()
    (module,) = (tmp_path / "module").rglob("iw_c2.ko")
    assert "AArch64" in output(["readelf", "--file-header", module])
    # The C++ has barriers of its own, which must order against a device and not only among CPUs.
    posting = module.parent / "verbs/work_queues.o"
    code = output(["aarch64-linux-gnu-objdump", "--disassemble", posting])
    assert set(re.findall(r"\b(d[ms]b)\s+(\w+)", code)) == {
        ("dmb", "osh"), ("dmb", "oshld"), ("dsb", "sy")
    }


def test_no_source_relies_on_the_includes_of_another(tmp_path):
    """Parsing shows that, in a part of the time that compiling would take."""
    user = ["-DC2_TESTS=ON", "-DCMAKE_BUILD_TYPE=None", f"-DRDMA_CORE_SOURCE={INSTALLED}"]
    commands = {}
    for name, options in ("unit", ["-DC2_UNIT_TESTS=ON"]), ("user", user):
        configure = ["cmake", "-S", CHECKOUT, "-B", tmp_path / name, "-DC2_UNITY=OFF", *options]
        step("configuring", configure)
        entries = json.loads((tmp_path / name / "compile_commands.json").read_text())
        commands |= {entry["file"]: entry for entry in entries}
    assert len(commands) > 200

    def errors(entry):
        command = [*IN_IDLE_TIME, "sh", "-c", f"{entry['command']} -fsyntax-only"]
        done = subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True)
        return f"{entry['file']}: {done.stderr}\n" if done.returncode or done.stderr else ""

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert not (report := "".join(pool.map(errors, commands.values()))), report
