# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Draws latency and bandwidth by message size, on logarithmic axes, as SVG."""

import math
from collections.abc import Iterator

from .measures import KIB, MIB, PLOT_SIZES
from .report import Samples, medians
from .subject import PEERS, PORTS

_PANELS = "send_latency", "write_bandwidth"
_COLOURS = dict(zip((*PORTS, *PEERS), ("#0072b2", "#cc79a7", "#d55e00", "#009e73")))
_PANEL_WIDTH, _HEIGHT = 430, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 385, 35, 265


def _text(x: float, y: float, text: str, anchor: str, colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


def _size_name(size: int) -> str:
    unit, name = next(each for each in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if size >= each[0])
    return f"{size // unit} {name}"


def _panel(samples: Samples, figure: str, title: str) -> Iterator[str]:
    points = {size: medians(samples, f"{figure}_{size}") for size in PLOT_SIZES}
    values = [each[name] for each in points.values() for name in _COLOURS if name in each]
    low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1

    def x(size: int) -> float:
        first, last = PLOT_SIZES[0], PLOT_SIZES[-1]
        return _LEFT + (_RIGHT - _LEFT) * math.log(size / first, last / first)

    def y(value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (math.log10(value) - low) / (high - low)

    yield _text(_LEFT, _TOP - 15, title, "start")
    for tick in (10.0**power for power in range(low, high + 1)):
        yield f'<path d="M{_LEFT} {y(tick):.0f}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 6, y(tick) + 4, f"{tick:,g}", "end")
    for size in PLOT_SIZES:
        yield _text(x(size), _BOTTOM + 20, _size_name(size), "middle")
    for index, (name, colour) in enumerate(_COLOURS.items()):
        line = " ".join(f"{x(n):.0f},{y(at[name]):.0f}" for n, at in points.items() if name in at)
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield _text(_RIGHT - 105 + 35 * index, _TOP - 15, name, "end", colour)


def needs() -> set[tuple[str, str]]:
    """Return the column and the key of each figure that the plot takes."""
    keys = [f"{panel}_{size}" for panel in _PANELS for size in PLOT_SIZES]
    return {(name, key) for name in _COLOURS for key in keys}


def svg(samples: Samples) -> str:
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * _PANEL_WIDTH}" height="{_HEIGHT}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        *_panel(samples, _PANELS[0], "Send latency, median µs"),
        f'<g transform="translate({_PANEL_WIDTH})">',
        *_panel(samples, _PANELS[1], "Write bandwidth, MiB/s"),
        "</g></svg>\n",
    ])
