# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Usage, in a guest: python3 socket_peer.py rds|smc server|client OWN_HOST SERVER_HOST PORT

Echoes seeded messages over a kind of socket that Linux carries by RDMA; Debian has no tools for
either. The server prints "ready", and the client "checked" when all has come back unchanged.
"""

import random
import socket
import struct
import sys

SIZES = [1, 100, 4096, 5000, 65536] * 20

IPPROTO_SMC = 256
NETLINK_GENERIC, NLM_F_REQUEST, NLM_F_ACK = 16, 1, 4
GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_ID, CTRL_ATTR_FAMILY_NAME = 16, 3, 1, 2
SMC_NETLINK_ADD_UEID, SMC_NETLINK_FLUSH_UEID, SMC_NLA_EID_TABLE_ENTRY = 10, 12, 1


def ask_kernel(family, command, attribute=0, value=b""):
    """Return what follows the headers of generic netlink's first reply."""
    body = struct.pack("BBxxHH", command, 1, 4 + len(value), attribute) + value
    body = body + bytes(-len(body) % 4) if value else body[:4]
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as link:
        link.send(struct.pack("IHH8x", 16 + len(body), family, NLM_F_REQUEST | NLM_F_ACK) + body)
        reply = link.recv(8192)
    if (error := struct.unpack_from("i", reply, 16)[0]) < 0:
        raise OSError(-error, f"netlink command {command} failed")
    return reply[20:]


def join_smc_group():
    """SMC-R uses RoCE v2 only between hosts that share an enterprise id, as 'smcr ueid' sets."""
    name = b"SMC_GEN_NETLINK\0"
    reply = ask_kernel(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME, name)
    while (header := struct.unpack_from("HH", reply))[1] != CTRL_ATTR_FAMILY_ID:
        reply = reply[header[0] + -header[0] % 4:]
    (family,) = struct.unpack_from("H", reply, 4)
    ask_kernel(family, SMC_NETLINK_FLUSH_UEID)
    ask_kernel(family, SMC_NETLINK_ADD_UEID, SMC_NLA_EID_TABLE_ENTRY, b"C2LAB".ljust(32) + b"\0")


def open_rds(role, own, server):
    end = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
    end.bind(own)
    print("ready", flush=True)
    return end


def open_smc(role, own, server):
    join_smc_group()
    end = socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_SMC)
    end.bind(own)
    if role == "client":
        end.connect(server)
        return end
    end.listen()
    print("ready", flush=True)
    return end.accept()[0]


def main(kind, role, own_host, server_host, port):
    own, server = ((socket.gethostbyname(host), int(port)) for host in (own_host, server_host))
    end = {"rds": open_rds, "smc": open_smc}[kind](role, own, server)

    def send(data, to):
        return end.sendto(data, to) if kind == "rds" else end.sendall(data)

    def receive(size):
        return end.recvfrom(size, socket.MSG_WAITALL)

    dice = random.Random(1)
    for size in SIZES:
        if role == "server":
            send(*receive(size))
        else:
            send(message := dice.randbytes(size), server)
            if receive(size)[0] != message:
                sys.exit(f"a message of {size} bytes came back changed")
    print("checked", flush=True)
    # A socket of RDS that closes drops what it has yet to send.
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
