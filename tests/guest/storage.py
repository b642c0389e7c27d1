# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Kernel storage targets, set up as their manuals say, and fio to verify what they carry."""

import contextlib
import json

from dev.services import await_block_device

DATA_BYTES = 8 << 20
IQN = "iqn.2014-08.org.example:c2"


def verify_with_fio(guest, path):
    command = [
        *("fio", "--name=verify", f"--filename={path}", f"--size={DATA_BYTES}", "--thread"),
        *("--ioengine=libaio", "--iodepth=8", "--direct=1", "--rw=randwrite", "--bsrange=4k-512k"),
        *("--verify=crc32c", "--verify_state_save=0", "--output-format=json"),
    ]
    (job,) = json.loads(guest.run(command, timeout=120).stdout)["jobs"]
    assert job["error"] == 0
    assert job["read"]["io_bytes"] == job["write"]["io_bytes"] == DATA_BYTES


@contextlib.contextmanager
def nfs_server(guest):
    guest.run("""
        modprobe --all nfsd rpcrdma
        mkdir -p /tmp/export /run/rpc_pipefs
        mountpoint -q /run/rpc_pipefs || mount -t rpc_pipefs none /run/rpc_pipefs
        mount -t nfsd nfsd /proc/fs/nfsd
        exportfs -o rw,fsid=0,no_root_squash,insecure '192.0.2.0/24:/tmp/export'
    """)
    daemons = [
        guest.start(["nfsdcld", "--foreground"]),
        guest.start(["rpc.mountd", "--foreground", "--no-nfs-version", 3]),
    ]
    guest.run("until [ -s /var/lib/nfs/nfsdcld/main.sqlite ]; do sleep 0.1; done")
    guest.run(["rpc.nfsd", "--rdma=20049", "--no-nfs-version", 3, "--grace-time", 10, 2])
    # With no clients to wait for, there may be no grace period to end.
    guest.run("echo Y >/proc/fs/nfsd/v4_end_grace", check=False)
    yield
    guest.run("rpc.nfsd 0; exportfs -ua; umount --lazy /proc/fs/nfsd; rm -r /tmp/export")
    for daemon in daemons:
        daemon.close()


@contextlib.contextmanager
def nfs_mount(guest, address):
    guest.run(f"""
        modprobe --all nfsv4 rpcrdma
        mount -t nfs4 -o proto=rdma,port=20049,soft,timeo=100 {address}:/ /mnt
    """)
    yield "/mnt"
    guest.run(["umount", "--force", "/mnt"])


@contextlib.contextmanager
def iser_target(guest, address):
    group = f"iscsi/{IQN}/tpgt_1"
    guest.run(f"""
        mkdir -p /etc/target
        modprobe --all target_core_iblock ib_isert brd
        mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
        cd /sys/kernel/config/target
        mkdir -p core/iblock_0/disk
        echo udev_path=/dev/ram1 >core/iblock_0/disk/control
        echo 1 >core/iblock_0/disk/enable
        mkdir -p {group}/lun/lun_0 {group}/np/{address}:3260
        ln -s "$PWD/core/iblock_0/disk" {group}/lun/lun_0/disk
        echo 0 >{group}/attrib/authentication
        echo 0 >{group}/attrib/demo_mode_write_protect
        echo 1 >{group}/attrib/generate_node_acls
        echo 1 >{group}/np/{address}:3260/iser
        echo 1 >{group}/enable
    """)
    yield
    guest.run(f"""
        cd /sys/kernel/config/target
        rm {group}/lun/lun_0/disk
        rmdir {group}/np/* {group}/lun/lun_0 {group} iscsi/{IQN} core/iblock_0/disk core/iblock_0
    """)


@contextlib.contextmanager
def iser_disk(guest, address):
    node = f"iscsiadm --mode node --targetname {IQN} --portal {address}:3260"
    guest.run(f"""
        modprobe --all ib_iser sd_mod
        mkdir -p /run/lock
        echo InitiatorName={IQN}-initiator >/etc/iscsi/initiatorname.iscsi
    """)
    guest.start(["iscsid", "--foreground"])
    guest.run(f"{node} --interface iser --op new; {node} --interface iser --login")
    yield await_block_device(guest, "/dev/sda")
    guest.run(f"{node} --logout; {node} --op delete")
