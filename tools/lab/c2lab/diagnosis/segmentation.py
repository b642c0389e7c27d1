# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Cuts a captured run of RoCE v2 packets into the packets that a wire would carry.

An adapter sends packets of equal size as one UDP GSO frame, and the bridge forwards that whole. A
capture does not record the size of the segments, so it is found by the ICRC that ends the first.
"""

import zlib
from dataclasses import dataclass

_ETHERNET_TYPE_AT, _VLAN_TAG_BYTES = 12, 4
_VLAN, _IPV4, _IPV6 = b"\x81\x00", b"\x08\x00", b"\x86\xdd"
_IPV4_BYTES, _IPV6_BYTES, _UDP_BYTES = 20, 40, 8
_UDP = 17
_ROCE_PORT = (4791).to_bytes(2)
_BTH_BYTES, _ICRC_BYTES = 12, 4
# The largest path MTU, and room for any opcode's headers.
_LARGEST_SEGMENT = 4096 + 64


@dataclass(frozen=True)
class _Headers:
    ethernet: bytes
    ip: bytes
    ports: bytes

    @property
    def is_ipv4(self) -> bool:
        return len(self.ip) == _IPV4_BYTES

    def frame(self, segment: bytes, index: int) -> bytes:
        ip, udp = self._for_segment(segment, index)
        addresses = ip[12:20] if self.is_ipv4 else ip[8:40]
        udp[6:8] = _checksum(addresses + _UDP.to_bytes(2) + udp[4:6] + udp + segment)
        if self.is_ipv4:
            ip[10:12] = _checksum(ip[:10] + ip[12:])
        return self.ethernet + ip + udp + segment

    def has_good_icrc(self, segment: bytes) -> bool:
        """The ICRC takes the fields that a router may change as all ones (IBA annex A17.3.3)."""
        ip, udp = self._for_segment(segment, 0)
        if self.is_ipv4:
            ip[1] = ip[8] = ip[10] = ip[11] = 0xFF
        else:
            ip[0] |= 0x0F
            ip[1] = ip[2] = ip[3] = ip[7] = 0xFF
        udp[6:8] = b"\xff\xff"
        covered = b"\xff" * 8 + ip + udp + segment[:4] + b"\xff" + segment[5:-_ICRC_BYTES]
        return zlib.crc32(covered) == int.from_bytes(segment[-_ICRC_BYTES:], "little")

    def _for_segment(self, segment: bytes, index: int) -> tuple[bytearray, bytearray]:
        """Return the IP and UDP headers, but for their checksums."""
        ip, length = bytearray(self.ip), _UDP_BYTES + len(segment)
        if self.is_ipv4:
            ip[2:4] = (_IPV4_BYTES + length).to_bytes(2)
            ip[4:6] = ((int.from_bytes(ip[4:6]) + index) & 0xFFFF).to_bytes(2)
        else:
            ip[4:6] = length.to_bytes(2)
        return ip, bytearray(self.ports + length.to_bytes(2) + bytes(2))


def split(frame: bytes) -> list[bytes]:
    """Return any frame that is no such run as it is."""
    if not (headers := _roce_headers(frame)):
        return [frame]
    payload = frame[len(headers.ethernet) + len(headers.ip) + _UDP_BYTES:]
    p_key = payload[2:4]
    for size in range(_BTH_BYTES + _ICRC_BYTES, min(len(payload), _LARGEST_SEGMENT), 4):
        if payload[size + 2:size + 4] == p_key and headers.has_good_icrc(payload[:size]):
            starts = enumerate(range(0, len(payload), size))
            return [headers.frame(payload[start:start + size], index) for index, start in starts]
    return [frame]


def _roce_headers(frame: bytes) -> _Headers | None:
    type_at = _ETHERNET_TYPE_AT
    while frame.startswith(_VLAN, type_at):
        type_at += _VLAN_TAG_BYTES
    ip_at = type_at + 2
    if frame.startswith(_IPV4 + b"\x45", type_at):
        protocol_at, udp_at = ip_at + 9, ip_at + _IPV4_BYTES
    elif frame.startswith(_IPV6, type_at):
        protocol_at, udp_at = ip_at + 6, ip_at + _IPV6_BYTES
    else:
        return None
    if not frame.startswith(_ROCE_PORT, udp_at + 2) or frame[protocol_at] != _UDP:
        return None
    return _Headers(frame[:ip_at], frame[ip_at:udp_at], frame[udp_at:udp_at + 4])


def _checksum(data: bytes | bytearray) -> bytes:
    """The sum of 16-bit words with end-around carry is the remainder by 0xFFFF (RFC 1071)."""
    words = int.from_bytes(data + bytes(len(data) % 2))
    return (0xFFFF - words % 0xFFFF).to_bytes(2)
