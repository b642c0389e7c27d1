# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Usage, in a guest: python3 socket_peer.py rds|smc ROLE OWN_HOST SERVER_HOST PORT

Echoes seeded messages over a kind of socket that Linux carries by RDMA; Debian has no tools for
either. A "server" prints "ready", and echoes until it is killed. A "client" prints "checked" when
all has come back unchanged. A "stream" never ends. An "idler" exchanges one message, and then
leaves its socket to a child, whose pid it prints, and which ends when the connection does.
"""

import contextlib
import itertools
import os
import random
import socket
import struct
import sys
import threading

SIZES = [1, 100, 4096, 5000, 65536] * 20

IPPROTO_SMC = 256
SMC_EYE_CATCHER = "SMCR".encode("cp500")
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


def open_socket(kind):
    if kind == "rds":
        return socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
    return socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_SMC)


def echo_stream(peer):
    with peer, contextlib.suppress(OSError):
        while data := peer.recv(max(SIZES)):
            peer.sendall(data)


def serve(kind, end):
    if kind == "smc":
        end.listen()
    print("ready", flush=True)
    while kind == "rds":
        end.sendto(*end.recvfrom(max(SIZES)))
    while True:
        threading.Thread(target=echo_stream, args=[end.accept()[0]]).start()


def main(kind, role, own_host, server_host, port):
    if kind == "smc":
        join_smc_group()
    end = open_socket(kind)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    end.bind((socket.gethostbyname(own_host), int(port) if role == "server" else 0))
    if role == "server":
        serve(kind, end)

    end.connect((socket.gethostbyname(server_host), int(port)))
    dice = random.Random(1)
    for size in {"client": SIZES, "stream": itertools.cycle(SIZES), "idler": SIZES[:1]}[role]:
        end.sendall(message := dice.randbytes(size))
        if len(echo := end.recv(size, socket.MSG_WAITALL)) < size:
            sys.exit("the connection has ended")
        if echo != message:
            if kind == "smc" and role == "idler" and echo + end.recv(3) == SMC_EYE_CATCHER:
                sys.exit("both ends have declined, and Linux took the server's Decline for data")
            sys.exit(f"a message of {size} bytes came back changed")
    if role != "idler":
        print("checked")
    elif child := os.fork():
        print(child)
    else:
        os.setsid()
        os.closerange(0, 3)
        end.recv(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
