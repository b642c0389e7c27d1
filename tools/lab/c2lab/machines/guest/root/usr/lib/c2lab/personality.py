# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes one guest of a lab out of the machine that they all begin as.

It calls the kernel itself, since under TCG each new process would cost tens of milliseconds.
"""

import contextlib
import ctypes
import fcntl
import os
import resource
import socket
import struct
import time
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]

# Where the user's own system is, if there is one.
SYSTEM = "/system"
RDMA_CORE = "/run/c2lab/rdma-core"

_SHARES = "/run/c2lab/shares"
_LAYERS = "/run/c2lab/system"
_DONE = "/run/c2lab/done"
_LIBRARY_DIRECTORIES = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib")
_RNDADDENTROPY, _RNDRESEEDCRNG = 0x40085203, 0x5207
_MS_RDONLY, _MS_RBIND = 0x1, 0x5000
# In the configuration space of the LPC bridge.
_PIRQA_ROUTE = 0x60

_libc = ctypes.CDLL(None, use_errno=True)


def prepare() -> list[str]:
    """Leave nothing of the tree in memory but the files that are in use, and return those."""
    _lend_rdma_core()
    write("/proc/sys/vm/drop_caches", "3")
    files = set()
    for process in "1", "self":
        with open(f"/proc/{process}/maps") as maps:
            files |= {line.split(maxsplit=5)[-1].strip() for line in maps if " /" in line}
    return sorted(files)


def assume(identity: Message) -> None:
    """An agent that has been started again finds this done."""
    if identity["core_dumps"]:
        resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)
    if os.path.exists(_DONE):
        return
    time.clock_settime(time.CLOCK_REALTIME, identity["time"])
    _reseed(bytes.fromhex(identity["entropy"]))
    socket.sethostname(identity["name"])
    _mount("shares", _SHARES, "virtiofs")
    _furnish(identity, identity["files"])
    if identity["system_files"]:
        _mount_system()
        with _root_at(SYSTEM):
            _furnish(identity, identity["system_files"])
            _lend_rdma_core()
    if identity["core_dumps"] and os.path.exists("/proc/sys/kernel/core_pattern"):
        write("/proc/sys/kernel/core_pattern", "|/usr/sbin/c2lab-core %c %p %e")
        # A process then ends only when its dump is written.
        write("/proc/sys/kernel/core_pipe_limit", "16")
    _refresh_interrupt_routes()
    # A snapshot has these slots empty.
    for slot in range(identity["adapters"]):
        write(f"/sys/class/pci_bus/0000:{slot + 1:02x}/rescan", "1")
    # The rails share one bridge, so each interface must speak only for its own addresses.
    if identity["adapters"] > 1:
        write("/proc/sys/net/ipv4/conf/all/arp_ignore", "1")
        write("/proc/sys/net/ipv4/conf/all/arp_announce", "2")
    write(_DONE, "")


def _refresh_interrupt_routes() -> None:
    """QEMU tells KVM where a device's INTx leads only when this is written (quirks.md)."""
    with open("/sys/bus/pci/devices/0000:00:1f.0/config", "r+b") as bridge:
        os.pwrite(bridge.fileno(), os.pread(bridge.fileno(), 1, _PIRQA_ROUTE), _PIRQA_ROUTE)


def _reseed(entropy: bytes) -> None:
    sizes = struct.pack("ii", 8 * len(entropy), len(entropy))
    with open("/dev/urandom", "wb") as pool:
        fcntl.ioctl(pool, _RNDADDENTROPY, sizes + entropy)
        fcntl.ioctl(pool, _RNDRESEEDCRNG)


def _mount_system() -> None:
    """9p keeps the files of a system's several file systems apart, as virtiofs would not."""
    options = "trans=virtio,version=9p2000.L,msize=512000,cache=loose"
    _mount("changes", _LAYERS, "tmpfs", options="mode=700")
    _mount("system", f"{_LAYERS}/lower", "9p", _MS_RDONLY, options)
    for name in "upper", "work":
        os.mkdir(f"{_LAYERS}/{name}")
    layers = ",".join(f"{name}dir={_LAYERS}/{name}" for name in ("lower", "upper", "work"))
    _mount("root", SYSTEM, "overlay", options=layers)
    for directory in "/dev", "/proc", "/run", "/sys", "/tmp":
        _mount(directory, SYSTEM + directory, flags=_MS_RBIND)


@contextlib.contextmanager
def _root_at(directory: str) -> Iterator[None]:
    """So the system's symbolic links lead where they should."""
    own = os.open("/", os.O_RDONLY)
    os.chroot(directory)
    try:
        yield
    finally:
        os.fchdir(own)
        os.chroot(".")
        os.close(own)


def _furnish(identity: Message, files: dict[str, str]) -> None:
    for path, text in files.items():
        _remove(path)
        mode = 0o755 if text.startswith("#!") else 0o600 if path == "/etc/shadow" else 0o644
        write(path, text, mode)
    os.makedirs("/etc/dropbear", exist_ok=True)
    _adapt_accounts(identity["shares"])
    for directory in identity["shares"]:
        _mount(f"{_SHARES}/host{directory}", directory, flags=_MS_RBIND)
    for link, target in identity["links"].items():
        # One that lies within a share is there already.
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(target, link)


def _adapt_accounts(shares: list[str]) -> None:
    """A home within a share would be the host's, and programs keep their own files there.

    With --root /, root's home is closed to a lab that another user runs.
    """
    accounts = []
    with contextlib.suppress(FileNotFoundError), open("/etc/passwd", errors="replace") as lines:
        accounts = [line.rstrip("\n").split(":") for line in lines if line.count(":") == 6]
    if all(account[2] != "0" for account in accounts):
        accounts.append("root:x:0:0::/run/c2lab/home/root:/bin/sh".split(":"))
    tops = tuple(f"{share}/" for share in shares)
    for account in accounts:
        # A system without the package passwd locks its accounts here, and not in /etc/shadow.
        account[1] = "x"
        if f"{account[5]}/".startswith(tops) or account[2] == "0" and not _can_list(account[5]):
            account[5] = f"/run/c2lab/home/{account[0]}"
    write("/etc/passwd", "".join(":".join(account) + "\n" for account in accounts))


def _can_list(directory: str) -> bool:
    try:
        os.listdir(directory)
    except OSError:
        return False
    return True


def _lend_rdma_core() -> None:
    """For a program that has lost LD_AUDIT, as under sudo. The linker keeps the system's files."""
    for name in os.listdir(f"{RDMA_CORE}/lib"):
        for directory in _LIBRARY_DIRECTORIES:
            link, ours = f"{directory}/{name}", f"{RDMA_CORE}/lib/{name}"
            if os.path.islink(link) and os.readlink(link) != ours:
                _link(os.readlink(link), link.removesuffix(".1"))
                _link(ours, link)


def _link(target: str, path: str) -> None:
    _remove(path)
    os.symlink(target, path)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def write(path: str, text: str, mode: int = 0o644) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
    os.write(descriptor, os.fsencode(text))
    os.close(descriptor)


def _mount(source: str, place: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    os.makedirs(place, exist_ok=True)
    texts = map(os.fsencode, (source, place, kind))
    if _libc.mount(*texts, ctypes.c_ulong(flags), os.fsencode(options)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), place)
