# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""--root: other systems' programs and libraries, from a directory, an image or the host."""

import subprocess

import pytest

from c2lab import Lab
from c2lab.base.paths import CHECKOUT
from c2lab.system import source
from dev import systems, workloads
from images import save_image, tar_of

C2LAB = CHECKOUT / "tools/c2lab"


@pytest.mark.parametrize("device", ["c2", "roce"])
@pytest.mark.parametrize("suite", ["bookworm", "testing"])
def test_the_systems_own_rping_and_perftest(suite, device, tmp_path):
    root = systems.ensure(suite)
    before = source.state(sorted(root.rglob("*")))
    with Lab(root=root, device=device, directory=tmp_path, strict=True) as lab:
        size = (root / "usr/bin/rping").stat().st_size
        assert lab.a.run(["stat", "-Lc", "%s", "/usr/bin/rping"]).stdout == f"{size}\n"
        workloads.rping(lab.a, lab.b, count=3)
        for test in ("ib_write_bw", "ib_read_bw", "ib_send_lat"):
            report = workloads.perftest(lab.a, lab.b, [test, "-R", "-s", 4096, "-n", 200]).stdout
            assert workloads.perftest_rows(report)[4096][0] == 200
        # This one uses ibv_wr_*, which perftest does only on devices that it knows.
        if device == "roce":
            workloads.pingpong(lab.a, lab.b, ["ibv_rc_pingpong", "--new_send", "-g", 1], 50)
        assert lab.a.counters()["rx_bytes"] > 200 * 4096
        lab.a.run("ssh b cat /etc/debian_version >seen; touch /etc/new", user=0)
        lab.a.run("cmp seen /etc/debian_version && touch mine", user="user")
    assert (tmp_path / "seen").read_text() == (root / "etc/debian_version").read_text()
    assert source.state(sorted(root.rglob("*"))) == before


def test_build_has_the_systems_files_and_cannot_change_them(work):
    root = systems.ensure("bookworm")
    script = 'cat /etc/debian_version >seen; echo "$A"; ! touch /etc/new /new; exit 7'
    command = [C2LAB, "build", "--root", root, "--env", "A=b c", "--", "sh", "-c", script]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "b c\n") and not (root / "etc/new").exists()
    assert (work / "seen").read_text() == (root / "etc/debian_version").read_text()


@pytest.mark.parametrize("form", ["docker", "docker, compressed", "oci", "exported"])
def test_a_saved_image_without_dpkg(job, work, old_system, form):
    image, system = work / "my image.tar", tar_of({".": old_system})
    save_image(image, [system, tar_of({".wh.gone": b""})], ["PATH=/opt:/bin", "WHO=the image"])
    client, options = 'ibv_rc_pingpong -g 1 -n 9 a; echo "$WHO"', []
    if form == "oci":
        subprocess.run([C2LAB, "prepare", "--root", image], check=True)
        copy = ["skopeo", "--insecure-policy", "copy", "docker-archive:my image.tar"]
        subprocess.run([*copy, "oci-archive:oci.tar"], cwd=work, check=True)
        (work / "oci.tar").rename(image)
    elif form == "docker, compressed":
        subprocess.run(["gzip", "-1", image], check=True)
        image = image.with_suffix(".tar.gz")
    elif form == "exported":
        image.write_bytes(system)
        options = ["--env", "PATH=/opt:/bin", "--env", "WHO=the image"]
    client += "" if form == "exported" else "; [ ! -e /gone ]"
    done = job(
        *("--root", image, *options, "--require-rdma", "--check"),
        *("--server", "ibv_rc_pingpong -g 1 -n 9", "--client", client),
    )
    assert done.returncode == 0 and "9 iters" in done.stdout and "the image" in done.stdout


def test_findings_have_places_on_the_oldest_glibc(job, old_system):
    pingpong = "/opt/ibv_rc_pingpong -g 1 -s"
    done = job("--root", old_system, "--server", f"{pingpong} 64", "--client", f"{pingpong} 128 a")
    assert "receive-too-short" in done.stderr and "ibv_rc_pingpong+0x" in done.stderr
