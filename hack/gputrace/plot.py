#!/usr/bin/env python3
"""Draws the curves that replay.py wrote, as an SVG on standard output.

usage: plot.py LABEL=CSV...
"""
import csv
import sys
from html import escape

COLORS = ["#009e73", "#0072b2", "#d55e00", "#555555"]
DEMAND = range(80, 131, 10)  # the ticks of each axis, in percent of the cluster's GPU capacity
ALLOCATED = range(76, 101, 4)
LEFT, RIGHT, TOP, BOTTOM = 64, 540, 20, 360
LINE_HEIGHT = 16


def x(demand: float) -> float:
    return round(LEFT + (RIGHT - LEFT) * (demand - DEMAND[0]) / (DEMAND[-1] - DEMAND[0]), 1)


def y(allocated: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * (allocated - ALLOCATED[0]) / (ALLOCATED[-1] - ALLOCATED[0]), 1)


def read(path: str) -> list[tuple[float, float]]:
    """Returns the points of a curve that lie within the axes."""
    with open(path, newline="") as file:
        points = [(float(row["demand"]), float(row["allocated"])) for row in csv.DictReader(file)]
    return [point for point in points if point[0] >= DEMAND[0] and point[1] >= ALLOCATED[0]]


def draw_axes() -> None:
    for tick in ALLOCATED:
        print(f'<path d="M{LEFT} {y(tick)}H{RIGHT}" stroke="#dddddd"/>')
        print(f'<text x="{LEFT - 8}" y="{y(tick) + 4}" text-anchor="end">{tick}%</text>')
    for tick in DEMAND:
        print(f'<path d="M{x(tick)} {TOP}V{BOTTOM}" stroke="#dddddd"/>')
        print(f'<text x="{x(tick)}" y="{BOTTOM + 18}" text-anchor="middle">{tick}%</text>')
    print(f'<text x="{(LEFT + RIGHT) / 2}" y="{BOTTOM + 40}" text-anchor="middle">GPU capacity asked for</text>')
    print(f'<text transform="translate(18 {(TOP + BOTTOM) / 2}) rotate(-90)" text-anchor="middle">GPU capacity allocated</text>')


def main() -> None:
    named = [argument.rpartition("=") for argument in sys.argv[1:]]
    if not 0 < len(named) <= len(COLORS) or not all(label for label, _, _ in named):
        sys.exit(f"usage: plot.py LABEL=CSV..., with at most {len(COLORS)} curves")
    curves = [(label, read(path)) for label, _, path in named]
    curves.sort(key=lambda curve: -curve[1][-1][1])
    print('<svg xmlns="http://www.w3.org/2000/svg" width="780" height="412" font-family="sans-serif" font-size="13">')
    print('<rect width="780" height="412" fill="white"/>')
    draw_axes()
    label_y = 0.0
    for (label, points), color in zip(curves, COLORS):
        line = " ".join(f"{x(demand)},{y(allocated)}" for demand, allocated in points)
        print(f'<polyline points="{line}" fill="none" stroke="{color}" stroke-width="2"/>')
        last = points[-1][1]
        label_y = max(y(last) + 2, label_y + LINE_HEIGHT)
        print(f'<text x="{RIGHT + 8}" y="{label_y:.1f}" fill="{color}">{last:.2f}% {escape(label)}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
