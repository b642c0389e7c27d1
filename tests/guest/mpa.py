# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""An iWARP peer on a plain TCP socket, written from RFC 5040, 5041, 5044 and 6581."""

import struct
from dataclasses import dataclass

REQUEST, REPLY = b"MPA ID Req Frame", b"MPA ID Rep Frame"
MARKERS, CRC, REJECTED, ENHANCED = 0x80, 0x40, 0x20, 0x10

# In the two words, IRD and ORD, that begin enhanced private data.
PEER_TO_PEER, RTR_SEND, RTR_WRITE, RTR_READ = 1 << 31, 1 << 30, 1 << 15, 1 << 14
CONTROL_BITS = PEER_TO_PEER | RTR_SEND | RTR_WRITE | RTR_READ

WRITE, READ_REQUEST, READ_RESPONSE, SEND, SEND_WITH_INVALIDATE, TERMINATE = 0, 1, 2, 3, 4, 7


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return struct.pack("<I", crc ^ 0xFFFFFFFF)


def untagged(opcode, queue, sequence, payload=b""):
    return struct.pack(">BBIIII", 0x41, 0x40 | opcode, 0, queue, sequence, 0) + payload


def send(sequence, payload=b""):
    return untagged(SEND, 0, sequence, payload)


def write(stag, offset, payload=b""):
    return struct.pack(">BBIQ", 0xC1, 0x40 | WRITE, stag, offset) + payload


def empty_read(sequence):
    return untagged(READ_REQUEST, 1, sequence, struct.pack(">IQIIQ", 1, 0, 0, 1, 0))


def empty_read_response():
    return struct.pack(">BBIQ", 0xC1, 0x40 | READ_RESPONSE, 1, 0)


@dataclass
class Frame:
    key: bytes
    flags: int
    revision: int
    private_data: bytes

    @property
    def control_bits(self):
        return struct.unpack_from(">I", self.private_data)[0] & CONTROL_BITS


class Peer:
    """The socket is socat's, in a guest. CRCs are always on."""

    def __init__(self, socat):
        self._socat = socat

    @classmethod
    def connect(cls, guest, host, port):
        return cls(guest.start(["socat", "-", f"TCP:{host}:{port},nodelay"]))

    @classmethod
    def listen(cls, guest, port):
        """This one never closes its half of the connection."""
        return cls(guest.serve(["socat", "-t600", "-", f"TCP-LISTEN:{port}"], "tcp", port))

    def send_frame(self, key, revision=2, control_bits=0, flags=CRC):
        private_data = struct.pack(">I", control_bits | 4 << 16 | 4) if revision == 2 else b""
        flags |= ENHANCED if revision == 2 else 0
        header = struct.pack(">16sBBH", key, flags, revision, len(private_data))
        self._socat.write(header + private_data)

    def receive_frame(self):
        key, flags, revision, length = struct.unpack(">16sBBH", self._socat.read(20, timeout=20))
        return Frame(key, flags, revision, self._socat.read(length))

    def send_segment(self, segment, corrupt=False):
        fpdu = struct.pack(">H", len(segment)) + segment
        fpdu += bytes(-len(fpdu) % 4)
        self._socat.write(fpdu + crc32c(fpdu + b"x" * corrupt))

    def receive_segment(self, timeout=20):
        """Return the RDMAP opcode, and what follows the DDP header."""
        fpdu = self._socat.read(2, timeout)
        (length,) = struct.unpack(">H", fpdu)
        fpdu += self._socat.read(length + -(length + 2) % 4)
        assert self._socat.read(4) == crc32c(fpdu)
        segment = fpdu[2:2 + length]
        return segment[1] & 0xF, segment[14 if segment[0] & 0x80 else 18:]

    def receive_terminate(self):
        """Return the layer, error type and error code."""
        opcode, payload = self.receive_segment()
        assert opcode == TERMINATE
        return payload[0] >> 4, payload[0] & 0xF, payload[1]
