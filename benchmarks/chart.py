"""Draws the ratios of one run as an SVG bar chart."""

from collections.abc import Sequence
from html import escape
from math import log

from benchmarks.rig import Figure

_LEFT, _WIDTH, _ROW = 290, 380, 30
_SMALLEST, _LARGEST = 0.5, 40


def _x(ratio: float) -> int:
    return _LEFT + round(_WIDTH * log(max(ratio, _SMALLEST) / _SMALLEST, _LARGEST / _SMALLEST))


def draw(figures: Sequence[Figure]) -> str:
    rows = [figure for figure in figures if figure.charted]
    bottom = _ROW * (len(rows) + 1) + 6
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {bottom + 28}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="10" y="20" font-weight="bold">Times its baseline, on a log scale</text>',
    ]
    for tick in (1, 2, 5, 10, 20):
        parts.append(f'<path d="M{_x(tick)} {_ROW}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{_x(tick) - 4}" y="{bottom + 16}">{tick}</text>')
    for row, figure in enumerate(rows, 1):
        top, end = row * _ROW + 8, _x(figure.median)
        parts += [
            f'<text x="10" y="{top + 14}">{escape(figure.charted)}</text>',
            f'<rect x="{_LEFT}" y="{top}" width="{end - _LEFT}" height="18" fill="#2a7ab0"/>',
            f'<text x="{end + 8}" y="{top + 14}">{figure.median:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
