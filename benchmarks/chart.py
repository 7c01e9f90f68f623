"""Draw the figures that `compare.py --save` wrote as an SVG bar chart, and print their table.

A bar is the fastest peer's time over Headrace's, so one that passes 1 is a win.
"""

import argparse
import json
import math
from pathlib import Path
from xml.sax.saxutils import escape

NAMES = {
    "headrace": "Headrace",
    "openvino": "OpenVINO",
    "onnxruntime": "ONNX Runtime",
    "tensorflow": "TensorFlow",
    "tensorflow-xla": "TensorFlow with XLA",
    "torch": "PyTorch",
    "jax": "JAX",
}
LEFT, BARS, RIGHT, TOP, ROW = 120, 420, 220, 44, 24
WIN, LOSS, INK, GRID = "#2a7f62", "#c8553d", "#222222", "#dddddd"


def against_fastest(times):
    """The ratio, and the peer that it is against."""
    peer = min((engine for engine in times if engine != "headrace"), key=times.get)
    return times[peer] / times["headrace"], peer


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def chart(figures):
    ratios = {name: against_fastest(times) for name, times in figures.items()}
    most = math.ceil(max(ratio for ratio, _ in ratios.values()))
    unit, bottom = BARS / most, TOP + ROW * len(ratios)
    size = f'width="{LEFT + BARS + RIGHT}" height="{bottom + 30}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        f'<rect {size} fill="white"/>',
        text(LEFT, 22, "The fastest peer's time over Headrace's. Above 1, Headrace is faster."),
    ]
    for tick in sorted({1, *range(0, most + 1, math.ceil(most / 10))}):
        x, colour = LEFT + tick * unit, INK if tick == 1 else GRID
        parts.append(f'<path d="M{x:.0f} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x, bottom + 18, str(tick), "middle"))
    for row, (name, (ratio, peer)) in enumerate(ratios.items()):
        y, colour = TOP + row * ROW, WIN if ratio >= 1 else LOSS
        bar = f'x="{LEFT}" y="{y}" width="{ratio * unit:.0f}" height="{ROW - 8}"'
        parts += [text(LEFT - 8, y + 13, name, "end"), f'<rect {bar} fill="{colour}"/>']
        parts.append(text(LEFT + max(ratio, 1) * unit + 6, y + 13, f"{ratio:.2f}, {NAMES[peer]}"))
    return "\n".join([*parts, "</svg>\n"])


def table(figures):
    engines = [engine for engine in NAMES if any(engine in times for times in figures.values())]
    rows = [["Workload, ms", *map(NAMES.get, engines), "Fastest peer over Headrace"]]
    rows.append(["---"] * len(rows[0]))
    for name, times in figures.items():
        cells = [f"{times[each] * 1e3:.3g}" if each in times else "" for each in engines]
        rows.append([f"`{name}`", *cells, f"{against_fastest(times)[0]:.2f}"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path, help="the JSON file")
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    options = parser.parse_args()
    figures = json.loads(options.figures.read_text(encoding="utf-8"))
    options.chart.write_text(chart(figures), encoding="utf-8")
    print(table(figures))


if __name__ == "__main__":
    main()
