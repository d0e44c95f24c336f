"""Builds the kernels for each instruction set of this machine's architecture.

The package's build runs this. After an edit, it is enough to build this processor's set:

    python -m gknn.screens.cpu.native.build best
"""

import argparse
import os
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gknn.limits import usable_cores
from gknn.screens.cpu.native import library
from gknn.screens.cpu.native.isa import INSTRUCTION_SETS, InstructionSet, instruction_set


def build(sets: list[InstructionSet], folder: Path) -> bool:
    """Bring `folder` up to date, with a process for each set. Tell whether all went well."""
    folder.mkdir(exist_ok=True)
    current = {library.file_name(isa) for isa in INSTRUCTION_SETS}
    for path in folder.iterdir():
        if path.name not in current and (path.suffix == ".zlib" or path.name == library.FAILURE):
            path.unlink()

    def in_a_process(isa: InstructionSet) -> int:
        # Numba reads its settings once, from here. None of the user's may change the kernels.
        settings = {name: value for name, value in os.environ.items() if "NUMBA_" not in name}
        settings |= {"GKNN_INSTRUCTIONS": isa.name, "NUMBA_OPT": "0"}
        command = [sys.executable, "-B", "-m", __spec__.name, "--here", "--into", str(folder)]
        return subprocess.run(command, env=settings, cwd=library.PACKAGE.parent).returncode

    missing = [isa for isa in sets if not (folder / library.file_name(isa)).exists()]
    with ThreadPoolExecutor(usable_cores()) as pool:
        return not any(pool.map(in_a_process, missing))


def _build_here(isa: InstructionSet, folder: Path) -> None:
    path = folder / library.file_name(isa)  # named first, in case the source is edited meanwhile
    from gknn.screens.cpu.native.compiler import compile_all

    names, code = compile_all(isa)
    unfinished = path.with_suffix(f".{os.getpid()}")
    unfinished.write_bytes(zlib.compress(" ".join(names).encode() + b"\n" + code))
    unfinished.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Build gknn's kernels.")
    by_name = {isa.name: isa for isa in INSTRUCTION_SETS} | {"best": instruction_set()}
    parser.add_argument("set", nargs="?", choices=by_name, help="by default, all of them")
    parser.add_argument("--into", type=Path, default=library.FOLDER, metavar="FOLDER")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.here:
        _build_here(instruction_set(), args.into)
    elif not build([by_name[args.set]] if args.set else [*INSTRUCTION_SETS], args.into.resolve()):
        sys.exit(1)


if __name__ == "__main__":
    main()
