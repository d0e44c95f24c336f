"""Draws the README's chart from the tables in the benchmarks page."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.workloads import SECTIONS

TITLES = {"first": "A first job, import included"} | {n: s.title for n, s in SECTIONS.items()}


def draw(page: str, path: Path) -> None:
    figure = Figure(figsize=(8.5, 4.3), layout="constrained")
    axes = figure.subplots()
    for y, name in enumerate(TITLES):
        table = page.split(f"<!-- {name} -->")[1].split("<!-- end -->")[0]
        if leads := [float(lead) for lead in re.findall(r"\*\*([\d.]+)x\*\*", table)]:
            mean = float(re.findall(r"Geometric mean ([\d.]+)x", table)[0])
            axes.barh(y, mean - 1, left=1, height=0.7, color="#bcd7ee")
            axes.plot(leads, [y] * len(leads), "o", color="#15507e", markersize=4, clip_on=False)
            axes.annotate(f" {mean:.1f}x", (1, y), xycoords=axes.get_yaxis_transform(), va="center")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 4, 6, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(TITLES)), TITLES.values())
    axes.set_xlabel("Speed over the fastest peer (dots: workloads; bars: geometric means)")
    axes.invert_yaxis()
    axes.grid(axis="x", color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=110)
