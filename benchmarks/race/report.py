#!/usr/bin/env python3
"""Turns the `--json` of a race into Markdown tables, and a chart of the lead over the best peer."""

from __future__ import annotations

import argparse
import html
import json
import math
import statistics
from pathlib import Path

NAMES = {
    "graphrt": "graphrt",
    "tensorflow": "TensorFlow",
    "xla": "XLA",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "litert": "LiteRT",
}
Results = dict[str, dict]  # of one workload, by engine
ROW, LEFT, OCTAVE = 24, 160, 100  # pixels; the axis is logarithmic, from a half to 16


def best_peer(results: Results, figure: str) -> tuple[float, str]:
    return min((r[figure], e) for e, r in results.items() if e != "graphrt" and figure in r)


def lead(results: Results) -> float:
    return best_peer(results, "call_s")[0] / results["graphrt"]["call_s"]


def table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)) + "\n"


def microseconds(result: dict) -> str:
    if "call_s" not in result:
        return "fails"
    time = result["call_s"] * 1e6
    return f"{time:,.{1 if time < 100 else 0}f}"


def times(figures: dict[str, Results]) -> str:
    engines = list(next(iter(figures.values())))
    rows = [
        [f"`{name}`", *(microseconds(results[e]) for e in engines), f"**{lead(results):.2f}**"]
        for name, results in figures.items()
    ]
    mean = statistics.geometric_mean(map(lead, figures.values()))
    rows.append(["Geometric mean", *[""] * len(engines), f"**{mean:.2f}**"])
    return table(["Workload", *(NAMES[engine] for engine in engines), "Lead"], rows)


def cold_start(result: dict) -> str:
    return f"{result['cold_s']:.2f}" if "cold_s" in result else "fails"


def start_and_memory(figures: dict[str, Results]) -> str:
    engines = [e for e in ("graphrt", "onnxruntime", "litert") if e in next(iter(figures.values()))]
    rows = [
        [
            f"`{name}`",
            *(cold_start(results[engine]) for engine in engines),
            f"{results['graphrt']['peak_mb']:.0f}",
            f"{best_peer(results, 'peak_mb')[0]:.0f}",
        ]
        for name, results in figures.items()
    ]
    header = [f"{NAMES[engine]}, s" for engine in engines]
    return table(["Workload", *header, "graphrt, MB", "Leanest peer, MB"], rows)


def chart(figures: dict[str, Results]) -> str:
    def x_of(ratio: float) -> float:
        return LEFT + OCTAVE * (1 + math.log2(ratio))

    bottom = ROW * (len(figures) + 1)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for ratio in (0.5, 1, 2, 4, 8, 16):
        x, shade = x_of(ratio), "#333" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x} {ROW}V{bottom}" stroke="{shade}"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{ratio}</text>')
    for row, (name, results) in enumerate(figures.items(), 1):
        ratio, y = lead(results), ROW * row
        start, stop = sorted((x_of(1), x_of(ratio)))
        fill = "#2f7ed8" if ratio >= 1 else "#d8542f"
        peer = NAMES[best_peer(results, "call_s")[1]]
        parts += [
            f'<path d="M{start:.0f} {y + 12}H{stop:.0f}" stroke="{fill}" stroke-width="16"/>',
            f'<text x="{LEFT - 8}" y="{y + 17}" text-anchor="end">{html.escape(name)}</text>',
            f'<text x="{stop + 6:.0f}" y="{y + 17}">{ratio:.2f}, against {peer}</text>',
        ]
    parts.append(f'<text x="{LEFT}" y="16">The fastest peer\'s time divided by graphrt\'s</text>')
    size = f'width="{x_of(16) + 200:.0f}" height="{bottom + ROW}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, *parts, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="+")
    parser.add_argument("--chart", type=Path, help="also write this SVG file")
    args = parser.parse_args()
    figures = {k: v for path in args.json for k, v in json.loads(path.read_text()).items()}
    print(times(figures))
    print(start_and_memory(figures))
    if args.chart:
        args.chart.write_text(chart(figures))


if __name__ == "__main__":
    main()
