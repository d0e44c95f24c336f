"""Runs every CPU benchmark, or those named, each in a process of its own."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.workloads import HAS_AVX512, SECTIONS
from gknn.screens.cpu.native.isa import AVX512_VNNI, lacking

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
SCRIPTS = "first overheads planner estimators metrics cliffs cli commands scaling"
AVX2_ONLY = {
    "GKNN_INSTRUCTIONS": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "FAISS_SIMD_LEVEL": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def measure(name: str) -> str:
    """Run one benchmark, echoing its Markdown, and return that."""
    env = os.environ | {"GKNN_BACKEND": "numpy"}
    if HAS_AVX512:  # or Faiss takes newer AMD processors for old ones
        env["OPENBLAS_CORETYPE"] = "SkylakeX"
    if name == "avx2" and HAS_AVX512:
        env |= AVX2_ONLY
    module = ["benchmarks.searches", name] if name in SECTIONS else [f"benchmarks.{name}"]
    print(f"\n## {name}\n", flush=True)
    command, lines = [sys.executable, "-m", *module], []
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    if child.returncode:
        sys.exit(f"The {name} benchmark failed.")
    return "".join(lines).strip()


def main() -> None:
    names = [*SECTIONS, *SCRIPTS.split()]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(names))
    parser.add_argument("--write", action="store_true", help=f"put the results in {PAGE.name}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"there is no benchmark called {unknown.pop()}")
    for name in arguments.names or names:
        if name == "batch" and lacking(AVX512_VNNI):
            print("Skipped batch, which needs AVX-512 VNNI. See avx2.", file=sys.stderr)
            continue
        result = measure(name)
        if arguments.write:
            old = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", page := PAGE.read_text(), re.S)
            assert old, f"{PAGE.name} has no place for {name}"
            PAGE.write_text(f"{page[: old.start(1)]}{result}\n{page[old.end(1) :]}")
    if arguments.write:
        from benchmarks import chart

        chart.draw(PAGE.read_text(), PAGE.parent / "images" / "speed.png")


if __name__ == "__main__":
    main()
