# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""QEMU's command line."""

import dataclasses
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..base.config import Config, Node
from ..base.paths import TREE
from ..base.steps import PATIENCE
from ..system.kernel import Kernel
from . import boot

# The console gets warnings only from init on, since the early boot grumbles about the timers of a
# busy host. Without init_on_alloc, TCG would run a page's former code after a DMA (quirks.md).
_KERNEL_ARGUMENTS = (
    "console=ttyS0 loglevel=4 panic=-1 net.ifnames=0 mitigations=off no_timer_check tsc=reliable "
    "cryptomgr.notests log_buf_len=4M init_on_alloc=1 console_msg_format=syslog"
)
# Linux leaves an HPET ticking, which would wake QEMU 250 times a second.
_MACHINE = "q35,memory-backend=ram,sata=off,smbus=off,i8042=off,hpet=off"
# Vector instructions newer than Westmere's cost more to emulate than they save.
_CPU = {"kvm": "host", "tcg": "Westmere"}
# In caching mode a guest reports each new mapping, which QEMU must pass on to the adapter.
_IOMMU = "intel-iommu,caching-mode=on,intremap=off"
_TRIAL_SECONDS = 10 * PATIENCE
# QEMU gives an adapter up for good if one reply takes longer than this. Its default is 5 s.
_REPLY_MILLISECONDS = 600_000
# QEMU can neither reconnect a vfio-user device nor, if it has MSI-X, delete one without aborting.
# So each adapter that replaces a killed one takes a slot of its own.
SLOTS = 8
_PORT = (
    "pcie-root-port,id=slot{0},slot={0},addr=10.{0},multifunction=on,"
    "io-reserve=0,mem-reserve=32M,pref64-reserve=1G"
)


@dataclass(frozen=True)
class Machine:
    """One guest. Its files are named relative to the lab's runtime directory."""

    kernel: Kernel
    config: Config
    node: Node

    @property
    def initramfs(self) -> Path:
        return Path(f"{self.node.name}.cpio")

    @property
    def agent_socket(self) -> Path:
        return Path(f"{self.node.name}-agent.sock")

    @property
    def monitor_socket(self) -> Path:
        return Path(f"{self.node.name}-qmp.sock")

    @property
    def adapter_socket(self) -> Path:
        return Path(f"{self.node.name}-c2emu.sock")

    @property
    def file_server_socket(self) -> Path:
        return Path(f"{self.node.name}-shares.sock")

    def adapter_device(self, slot: int) -> dict[str, object]:
        return {
            "driver": "vfio-user-pci",
            "bus": f"slot{slot}",
            "socket": {"type": "unix", "path": str(self.adapter_socket)},
            "x-msg-timeout": _REPLY_MILLISECONDS,
        }

    @property
    def tap(self) -> str:
        return f"tap-{self.node.name}"

    def command(self, accelerator: str, console: Path) -> list[str]:
        """The guest stays paused until the monitor says 'cont'."""
        return [
            *self._base(accelerator, _KERNEL_ARGUMENTS),
            *("-S", "-qmp", f"unix:{self.monitor_socket},server=on,wait=off"),
            *("-chardev", f"file,id=console,path={_escape(console)}", "-serial", "chardev:console"),
            *("-chardev", f"socket,id=agent,path={self.agent_socket},server=on,wait=off"),
            *("-device", "virtio-serial-pci,max_ports=2"),
            *("-device", "virtserialport,chardev=agent,id=agent"),
            *("-chardev", f"socket,id=shares,path={self.file_server_socket}"),
            *("-device", "vhost-user-fs-pci,chardev=shares,tag=shares"),
            *self._network(),
        ]

    def boots_with_kvm(self) -> bool:
        # The answer is kept for every lab, so a size that cannot boot must not decide it.
        usual = dataclasses.replace(self.config, cpus=1, memory_mib=1024, iommu=False)
        machine = dataclasses.replace(self, config=usual)
        trial = machine._base("kvm", f"{_KERNEL_ARGUMENTS} c2lab.trial")
        try:
            done = subprocess.run(
                [*trial, "-no-reboot", "-serial", "stdio"],
                capture_output=True,
                timeout=_TRIAL_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False
        return b"c2lab: trial passed" in done.stdout

    def _base(self, accelerator: str, kernel_arguments: str) -> list[str]:
        memory = f"{self.config.memory_mib}M"
        iommu = ["intel_iommu=on"] if self.config.iommu else []
        cpu = self.config.cpu_model or _CPU[accelerator]
        return [
            *("qemu-system-x86_64", "-name", self.node.name, "-nodefaults", "-display", "none"),
            *("-machine", _MACHINE),
            *("-accel", accelerator, "-cpu", cpu, "-smp", str(self.config.cpus)),
            *("-m", memory, "-object", f"memory-backend-memfd,id=ram,size={memory},share=on"),
            *(["-device", _IOMMU] if self.config.iommu else []),
            *("-kernel", str(boot.image(self.kernel)), "-initrd", str(self.initramfs)),
            *("-append", " ".join([kernel_arguments, *_clock_argument(), *iommu])),
            *_system("tree", TREE),
            *(_system("system", Path(self.config.root)) if self.config.root else []),
        ]

    def _network(self) -> list[str]:
        if self.node.device.emulated:
            # The root bus has no hot plug.
            devices = [*map(_PORT.format, range(SLOTS)), json.dumps(self.adapter_device(0))]
            return [word for device in devices for word in ("-device", device)]
        return [
            *("-netdev", f"tap,id=net,ifname={self.tap},script=no,downscript=no"),
            *("-device", f"virtio-net-pci,netdev=net,mac={self.node.mac},romfile="),
        ]


def _clock_argument() -> list[str]:
    """A guest has an x86 host's TSC, and mismeasures its rate while the host is busy."""
    found = re.search(r"^bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    if not found or os.uname().machine != "x86_64":
        return []
    return [f"tsc_early_khz={round(float(found[1]) * 500)}"]


def _system(tag: str, directory: Path) -> list[str]:
    options = f"mount_tag={tag},security_model=none,multidevs=remap,readonly=on"
    return ["-virtfs", f"local,path={_escape(directory)},{options}"]


def _escape(path: Path) -> str:
    return str(path).replace(",", ",,")
