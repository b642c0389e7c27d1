# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The Debian packages, as a user who has nothing else gets them."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from c2lab.base.paths import CACHE, CHECKOUT, fingerprint
from c2lab.base.steps import step
from c2lab.system import tree
from dev import deb, systems

HERE = Path(__file__).parent
GUEST_PACKAGES = ("c2-dkms", "c2-provider", "c2emu", "libc2link0.2", "libc2link-dev")
# A system that boots, what those packages need, and rping.
GUEST_SYSTEM = """
    systemd-sysv udev kmod procps iproute2 linux-image-amd64 linux-headers-amd64
    dkms g++ rdma-core rdmacm-utils ibverbs-utils libibverbs-dev librdmacm-dev pkgconf
    libdeflate0 libisal2 libnftables1 libnl-route-3-200 libseccomp2
""".split()
KERNEL_ARGUMENTS = (
    "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off no_timer_check "
    "tsc=reliable panic=-1 systemd.mask=serial-getty@ttyS0.service systemd.firstboot=off "
    "systemd.unit=check.service"
)
UNIT = """
[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/root/clean-guest use
StandardOutput=tty
TTYPath=/dev/ttyS0
"""
# QEMU gets the arguments that c2emu prints.
BOOT = """
ip link add br0 up type bridge
mkfifo arguments
"$1" --socket c2.sock --bridge br0 --mac 02:c2:00:00:00:01 >arguments &
trap "kill $!" EXIT
read -r arguments <arguments
eval "timeout 1200 $2 $arguments"
"""


@pytest.fixture(scope="module")
def packages():
    return {path.name.partition("_")[0]: path for path in deb.packages()}


def unpack(package, directory):
    subprocess.run(["dpkg-deb", "--extract", package, directory], check=True)
    return directory / "usr/bin"


def test_lintian_finds_no_error(packages):
    tree.install(["lintian"])
    step("lintian", ["lintian", "--allow-root", "--fail-on", "error", *packages.values()])


def test_the_provider_is_tied_to_its_rdma_core(packages):
    depends = subprocess.check_output(["dpkg-deb", "--field", packages["c2-provider"], "Depends"])
    assert b"libibverbs1 (>= " in depends and b"libibverbs1 (<< " in depends


def test_the_installed_lab_runs_a_program_of_the_user(packages, tmp_path):
    c2lab = unpack(packages["c2lab"], tmp_path / "system") / "c2lab"
    files = sorted((tmp_path / "system").rglob("*"))
    work = tmp_path / "work"
    work.mkdir()
    for name in ("rping", "ibv_devices"):
        shutil.copy(shutil.which(name), work / f"my-{name}")
    client = "./my-ibv_devices && ./my-rping -c -a a -C 2 -V -v"
    command = [c2lab, "exec", "--server", "./my-rping -s -C 2 -V", "--client", client]
    report = subprocess.check_output(command, cwd=work, stdin=subprocess.DEVNULL, text=True)
    assert "c2_0" in report and report.count("ping data") == 2
    assert sorted((tmp_path / "system").rglob("*")) == files
    (own_build,) = CACHE.glob(f"build-*-{fingerprint(tmp_path / 'system/usr/share/c2')}")
    shutil.rmtree(own_build)


def make_guest(packages, directory):
    """The packages are installed before the boot, since DKMS takes minutes under TCG."""
    tree.install(["e2fsprogs"])
    root = directory / "root"
    files = [HERE / "clean-guest", *(packages[name] for name in GUEST_PACKAGES)]
    install = f'cp {shlex.join(map(str, files))} "$1/root" && chroot "$1" /root/clean-guest install'
    systems.bootstrap(tree.SUITE, root, GUEST_SYSTEM, [install])
    (root / "etc/systemd/system/check.service").write_text(UNIT)
    step("making its disk", ["mke2fs", "-t", "ext4", "-d", root, directory / "disk", "4G"])
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(root / name, directory)
    shutil.rmtree(root)


def test_dkms_builds_the_driver_and_it_loads_at_boot(packages, tmp_path):
    make_guest(packages, tmp_path)
    qemu = [
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-machine", "q35"),
        *("-cpu", "Westmere", "-smp", "2", "-serial", "stdio", "-no-reboot"),
        *("-drive", "file=disk,format=raw,if=virtio,cache=unsafe"),
        *("-kernel", "vmlinuz", "-initrd", "initrd.img", "-append", KERNEL_ARGUMENTS),
    ]
    c2emu = unpack(packages["c2emu"], tmp_path / "host") / "c2emu"
    log = CHECKOUT / "build/clean-guest.log"
    with log.open("w") as console:
        command = ["unshare", "--net", "sh", "-ec", BOOT, "sh", c2emu, shlex.join(qemu)]
        subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, stdout=console)
    text = log.read_text(errors="replace")
    assert "\nc2-test: passed" in text, text[-4000:]
    (tmp_path / "disk").unlink()
