"""Checks gknn on this machine's GPU, times it beside its peers, and writes a report.

Run as `python -m benchmarks.gpu`. Each step is a process of its own with a share of the time, so
that a crash or a hang costs only that step. The checks run side by side; the timings run alone.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from benchmarks.gpu import rates, timings
from benchmarks.gpu.shapes import GROUPS, MILLION, Shape
from gknn import backends
from gknn.backends import device
from gknn.limits import usable_cores

ROOT = Path(__file__).parents[2]
SELF = [sys.executable, "-m", "benchmarks.gpu"]
Table = Callable[[list[Shape]], Iterator[str]]
TABLES: dict[str, tuple[Table, list[Shape]]] = {
    **{name: (timings.searches, shapes) for name, shapes in GROUPS.items()},
    "votes": (timings.votes, [MILLION._replace(k=100)]),
    "rates": (rates.refit, [*GROUPS["drawn"], GROUPS["awkward"][-1]]),
    "first-call": (timings.first_calls, [MILLION]),
}


def check_kernels() -> None:
    """Run CuPy's own basics, then compile the kernels and give them their trial."""
    import cupy

    from gknn.screens.cuda import scans, trial

    square = cupy.arange(4.0).reshape(2, 2)
    if cupy.sort(-(square @ square), axis=1).tolist() != [[-3, -2], [-11, -6]]:
        raise ArithmeticError("CuPy's ufunc, product or sort is wrong")
    compiled = scans.kernels_for_device(cupy)
    for width in (32, 160, 1024):
        share = trial.worst_error(compiled, *trial.hard_sums(width))
        print(f"error over bound at {width} features: {share:.3f}", flush=True)
    trial.run(compiled)
    began = perf_counter()
    trial.run(compiled)
    print(f"the trial passes, in {1e3 * (perf_counter() - began):.1f} ms")


class Step(NamedTuple):
    title: str
    verdict: str  # "passed", "FAILED", "TIMED OUT" or "not run"
    output: str


def attempt(title: str, command: list[str], seconds: float) -> Step:
    """Run `command`, and keep what it has printed even if it fails or is stopped."""
    if shutil.which(command[0]) is None:
        return Step(title, "not run", f"{command[0]} is not installed.")
    environment = {name: value for name, value in os.environ.items() if name != "CUPY_TF32"}
    try:
        done = subprocess.run(
            command, cwd=ROOT, env=environment, timeout=seconds, capture_output=True
        )
        verdict, streams = "FAILED" if done.returncode else "passed", [done.stdout, done.stderr]
    except subprocess.TimeoutExpired as stopped:
        verdict, streams = "TIMED OUT", [stopped.stdout or b"", stopped.stderr or b""]
    print(f"{verdict}: {title}", file=sys.stderr)
    return Step(title, verdict, b"\n".join(streams).decode(errors="replace").strip())


def checklist(toy: bool) -> dict[str, list[str]]:
    pytest = [sys.executable, "-m", "pytest", "-q", "-rsf", "--tb=short"]
    pytest.append("--collect-only" if toy else "--require-gpu")
    kernels = [*SELF, "--only", "kernels"]
    sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
    return {
        "Kernels, and their error against the bound": kernels,
        "Parity with the CPU": [sys.executable, "-m", "gknn", "info", "--check"],
        "The fused screen": [*pytest, "tests/screens/cuda/test_fused.py"],
        "The direct screen": [*pytest, "tests/screens/cuda/test_direct.py"],
        "Streams, torch, memory and small kernels": [*pytest, "tests/backends"],
        "The contract": [*pytest, "tests/screens/test_contract.py", "-k", "cupy"],
        "Memory errors": [*sanitizer, "memcheck", *kernels],
        "Races": [*sanitizer, "racecheck", *kernels],
    }


def describe() -> str:
    facts = backends.describe()
    if device.obstacle() is None:
        cuda = import_module("cupy").cuda
        facts["CUDA driver"] = str(cuda.runtime.driverGetVersion())
        facts["NVRTC"] = ".".join(map(str, cuda.nvrtc.getVersion()))
    names = ("gknn", "torch", "flashlib", "cuvs", "faiss")
    facts |= {each.name: each.version for each in distributions() if each.name.startswith(names)}
    return "\n".join(f"- {name}: {value}" for name, value in facts.items())


def report(checks: list[Step], tables: list[Step]) -> str:
    parts = ["# gknn on a GPU", describe()]
    parts.append("\n".join(f"- **{step.verdict}**: {step.title}" for step in checks + tables))
    parts += [f"## {step.title}\n\n{step.output}" for step in tables]
    parts += [f"## {step.title}\n\n```\n{step.output[-12000:]}\n```" for step in checks]
    return "\n\n".join(parts) + "\n"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--seconds", type=float, default=600, help="for all steps together")
    parser.add_argument("--only", choices=["kernels", *TABLES], help="run one step, here")
    parser.add_argument("--toy", action="store_true", help="tiny searches, to try this command")
    args, began = parser.parse_args(arguments), perf_counter()
    if reason := device.obstacle():
        parser.exit(2, f"This needs a GPU, but {reason}.\n")
    if args.only == "kernels":
        check_kernels()
        return 0
    if args.only:
        table, shapes = TABLES[args.only]
        for line in table([shape.as_toy() for shape in shapes] if args.toy else shapes):
            print(line, flush=True)
        return 0

    commands, check = checklist(args.toy), partial(attempt, seconds=0.25 * args.seconds)
    with ThreadPoolExecutor(usable_cores()) as pool:
        checks = list(pool.map(check, commands, commands.values()))
    tables = []
    for n_done, name in enumerate(TABLES):
        left = args.seconds - (perf_counter() - began)
        share = min(1.0, 2 / (len(TABLES) - n_done))  # the early ones also compile kernels
        command = [*SELF, "--only", name, *["--toy"] * args.toy]
        tables.append(attempt(name, command, max(1.0, left * share)))
        args.output.write_text(report(checks, tables), "utf-8")
    print(f"The report is in {args.output}.")
    return int(any(step.verdict.isupper() for step in checks + tables))


if __name__ == "__main__":
    sys.exit(main())
