# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab as pip installs it, outside the checkout."""

import pytest

from newcomer import HOME

pytestmark = pytest.mark.parametrize("newcomer", ["user", "root"], indirect=True, scope="module")

INSTALL = {
    "git": f"pip install git+file://{HOME}/c2",
    "wheel": "pip wheel --wheel-dir wheels ./c2 && pip install wheels/c2lab-*.whl",
}


@pytest.fixture(scope="module", autouse=True)
def cache(newcomer):
    newcomer.run_action()


@pytest.mark.parametrize("origin", INSTALL)
def test_three_tests_with_a_fault_and_a_finding(newcomer, origin):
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
