"""A bar chart of speeds, as a multiple of ORT's, on a logarithmic axis."""

import math
from collections.abc import Mapping
from xml.sax.saxutils import escape

from benchmarks.report import ratio

COLOURS = {"Argand": "#2a6fdb", "OpenVINO": "#a9b1bc"}
WIDTH, LEFT, RIGHT, TOP, BOTTOM, ROW, BAR = 680, 150, 60, 48, 32, 36, 13


def svg(speedups: Mapping[str, Mapping[str, float]], title: str) -> str:
    """Bars start at ORT's speed: to the right is faster, to the left slower."""
    octaves = [math.log2(speed) for speeds in speedups.values() for speed in speeds.values()]
    low, high = math.floor(min([-1, *octaves])), math.ceil(max([1, *octaves]))
    height = TOP + ROW * len(speedups) + BOTTOM

    def x(speed: float) -> float:
        return round(LEFT + (math.log2(speed) - low) / (high - low) * (WIDTH - LEFT - RIGHT), 1)

    marks = [f'<rect width="{WIDTH}" height="{height}" fill="white"/>', _text(16, 26, title, size=14)]
    for at, (runtime, colour) in enumerate(COLOURS.items()):
        left = WIDTH - 190 + 80 * at
        marks += [_bar(left, left + BAR, 15, colour), _text(left + BAR + 5, 26, runtime)]
    for tick in (2.0**octave for octave in range(low, high + 1)):
        colour = "#333" if tick == 1 else "#e3e6ea"
        marks.append(f'<path d="M{x(tick)} {TOP - 6}V{height - BOTTOM}" stroke="{colour}"/>')
        marks.append(_text(x(tick), height - 14, "ORT" if tick == 1 else f"{tick:.3g}x", "middle"))
    for row, (name, speeds) in enumerate(speedups.items()):
        marks.append(_text(16, TOP + ROW * row + BAR + 4, name))
        for at, runtime in enumerate(filter(speeds.__contains__, COLOURS)):
            top = TOP + ROW * row + (BAR + 1) * at
            left, right = sorted([x(1), x(speeds[runtime])])
            marks.append(_bar(left, right, top, COLOURS[runtime]))
            marks.append(_text(right + 5, top + BAR - 2, ratio(speeds[runtime]), size=11))
    frame = f'xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif"'
    return "\n".join([f"<svg {frame}>", *marks, "</svg>\n"])


def _bar(left: float, right: float, top: float, colour: str) -> str:
    return f'<rect x="{left}" y="{top}" width="{right - left:.1f}" height="{BAR}" fill="{colour}"/>'


def _text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return (
        f'<text x="{x}" y="{y}" font-size="{size}" text-anchor="{anchor}" fill="#222">{escape(words)}</text>'
    )
