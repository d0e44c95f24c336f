"""`gknn info`: what gknn runs on here, and whether it gives the right answers on it."""

import platform
from argparse import Namespace
from typing import Any

from gknn import __version__, backends
from gknn.cli.console import Report, aside
from gknn.screens.cpu.native import library
from gknn.screens.cpu.native.isa import instruction_set
from gknn.threads import thread_count


def run(args: Namespace) -> int:
    reason = library.obstacle()
    facts = {
        "gknn": __version__,
        "python": platform.python_version(),
        "processor": platform.machine(),
        "threads": str(thread_count(None)),
        "instruction set": "none" if reason else instruction_set().name,
        "kernels": f"not in use, since {reason}" if reason else "loaded",
        **backends.describe(),
    }
    report = Report()
    report.labelled, report.facts = list(facts.items()), dict(facts)
    if not args.json:
        report.show()
    checks = []
    if args.check:
        checks = report.facts["checks"] = _check(args)
    if args.json:
        report.show(as_json=True)
    if wrong := sum(not check["agreed"] for check in checks):
        aside(f"gknn: error: {wrong} of {len(checks)} checks differ from the reference.")
    elif checks and not args.json:
        print(f"\nAll {len(checks)} checks agree with the reference, bit for bit.")
    return 1 if wrong else 0


def _check(args: Namespace) -> list[dict[str, Any]]:
    """Run the checks, and print each as it ends."""
    from gknn import check

    results = []
    for one in check.run():
        results.append(one._asdict() | {"agreed": bool(one.agreed)})
        if not args.json:
            verdict = "agrees " if one.agreed else "DIFFERS"
            took = f"{one.seconds * 1e3:7.1f} ms"
            line = f"{verdict}  {one.backend:<6} {one.screen:<10} {took}  {one.case}"
            print(line if len(results) > 1 else f"\n{line}", flush=True)
    return results
