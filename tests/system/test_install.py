# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab as pip installs it, outside the checkout, for an ordinary user."""

import re

import pytest

from dev import conda
from images import save_image, tar_of
from newcomer import HOME

INSTALL = {
    "git": f"pip install git+file://{HOME}/c2",
    "wheel": "pip wheel --wheel-dir wheels ./c2 && pip install wheels/c2lab-*.whl",
}


@pytest.fixture(scope="module", autouse=True)
def cache(newcomer):
    newcomer.run_action()


def run_the_examples(newcomer, origin):
    newcomer.new_environment()
    newcomer.run(INSTALL[origin])
    project = f"'my {origin} project'"
    report = newcomer.run(f"""
        cp -r c2/Documentation/examples {project}
        mv c2 hidden && trap 'mv ~/hidden ~/c2' EXIT
        cd {project}
        python3 -m pytest -s
    """)
    assert " 3 passed in " in report
    assert report.count("c2lab: booting") == 1 and "c2lab: building" not in report
    assert (newcomer.home / project.strip("'") / "write").stat().st_uid == newcomer.uid


@pytest.mark.parametrize("origin", INSTALL)
def test_three_tests_with_a_fault_and_a_finding(newcomer, origin):
    run_the_examples(newcomer, origin)


def test_a_reinstall_rebuilds_what_has_changed(newcomer):
    shim = min((newcomer.home / "c2/drivers/infiniband/hw/c2/linux").glob("*.c"))
    shim.write_text(shim.read_text() + 'MODULE_INFO(witness, "upgraded");\n')
    newcomer.commit()
    newcomer.run(f"{INSTALL['git']} --force-reinstall")
    steps = newcomer.run("c2lab prepare")
    assert "building the driver" in steps and "emulator" not in steps
    (module,) = newcomer.home.glob(".cache/c2/build-*/modules/*/drivers/*/hw/c2/iw_c2.ko")
    assert b"witness=upgraded" in module.read_bytes()


def test_a_second_wheel_has_no_file_that_has_left_the_tree(newcomer):
    newcomer.new_environment()
    listing = newcomer.run("""
        for name in before after; do
            touch c2/include/$name.h
            pip wheel --quiet --wheel-dir $name ./c2
            rm c2/include/$name.h
        done
        python3 -m zipfile --list after/*.whl
    """)
    assert "include/after.h" in listing and "before.h" not in listing


def test_a_program_of_the_hosts_under_root_slash(newcomer):
    """Its library is one that the user has built, outside any share."""
    newcomer.new_environment()
    report = newcomer.run(f"""
        {INSTALL["git"]}
        mkdir -p own/bin own/lib elsewhere
        cc -shared -fPIC -Dmain=run -o own/lib/libwrite.so c2/Documentation/examples/write.c \\
            -lrdmacm -libverbs
        echo 'int run(int, char **); int main(int n, char **v) {{ run(n, v); }}' |
            cc -xc - -o own/bin/my-write -Lown/lib -lwrite
        export PATH=$PATH:~/own/bin LD_LIBRARY_PATH=~/own/lib
        cd elsewhere
        c2lab exec --root / --require-rdma --server my-write \\
            --client 'my-write a hello; touch ~/new /usr/new'
        [ ! -e ~/new ] && [ ! -e /usr/new ]
    """)
    assert "hello" in report


def test_other_peoples_builds(newcomer, old_system, tmp_path):
    """Each brings a libibverbs of its own, or a whole system."""
    newcomer.new_environment()
    save_image(tmp_path / "image.tar", [tar_of({".": old_system})], ["PATH=/opt:/bin"])
    image, ucx = newcomer.give(tmp_path / "image.tar"), newcomer.give(conda.ensure("ucx"))
    oldest, newest = (newcomer.give(conda.ensure(name)) for name in ("rdma-core=28.9", "rdma-core"))
    newcomer.run(f"""
        {INSTALL["git"]}
        mkdir bundle; cd bundle
        cp /usr/bin/ibv_rc_pingpong .
        name=libibverbs-1a2b3c4d.so.1
        cp /usr/lib/x86_64-linux-gnu/libibverbs.so.1 $name
        patchelf --set-soname $name $name
        patchelf --replace-needed libibverbs.so.1 $name ibv_rc_pingpong
        patchelf --set-rpath '$ORIGIN' ibv_rc_pingpong
    """)

    def job(directory, server, client, options=""):
        sides = f"--server '{server}' --client '{server} {client}'"
        return newcomer.run(f"cd {directory}; c2lab exec --require-rdma {options} {sides}")

    pingpong = "ibv_rc_pingpong -g 1 -n 9"
    assert "9 iters" in job("bundle", f"./{pingpong}", "a")
    assert "9 iters" in job("bundle", pingpong, "a", f"--root {image}")
    for environment in oldest, newest:
        assert "9 iters" in job(environment, f"bin/{pingpong}", "a")
    report = job(ucx, "bin/ucx_perftest", "a -t tag_bw -s 1048576 -n 100 -w 10")
    assert re.search(r"Final: +100 ", report)


def test_the_cache_is_shown_updated_and_cleaned(newcomer):
    newcomer.new_environment()
    newcomer.run(f"{INSTALL['git']}; mkdir -p job; cd job; c2lab exec --package hello -- hello")
    shown = newcomer.run("c2lab cache")
    assert re.search(r"snapshots +\d+M", shown) and re.search("added +hello", shown)
    assert "the cache is up to date" in newcomer.run("cd job; c2lab cache update")
    assert "snapshots" not in newcomer.run("touch .cache/c2/mine; c2lab cache clean")
    assert "Hello, world!" in newcomer.run("cd job; c2lab build -- hello")
    assert newcomer.run("c2lab cache clean --all >/dev/null 2>&1; ls .cache/c2").split() == ["mine"]


@pytest.mark.parametrize("newcomer", ["root"], indirect=True)
def test_root_can_use_it_too(newcomer):
    run_the_examples(newcomer, "git")
