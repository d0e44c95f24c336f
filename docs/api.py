"""Builds the API reference from the docstrings, with pdoc. Any warning fails the build.

Install the `docs` extra and run `python docs/api.py`. Then open build/api/index.html.
"""

import sys
import warnings
from importlib import import_module
from pathlib import Path

from pdoc import doc, render

FOLDER = Path(__file__).parents[1] / "build" / "api"
# Each module's page, and the names on it.
PAGES = {name: import_module(name).__all__ for name in ("gknn", "gknn.dask", "gknn.plot")}
PAGES["gknn.progress"] = ["watching"]


def is_shown(member: doc.Doc) -> bool:
    """Keep gknn's methods and documented attributes. scikit-learn documents its own."""
    if member.name.startswith("_") and member.name != "__init__":
        return False
    if member.kind == "function":
        return member.obj.__module__.startswith("gknn")
    return member.taken_from[0].startswith("gknn") and bool(member.docstring)


def flatten(public: doc.Class) -> None:
    """Show what a class inherits as its own, since its base classes have no pages."""
    public.bases = []
    public.members = {name: m for name, m in sorted(public.members.items()) if is_shown(m)}
    public.own_members = list(public.members.values())
    for member in public.own_members:
        if isinstance(member, doc.Function):
            member.decorators = []


def page(name: str) -> doc.Module:
    module = doc.Module(import_module(name))
    module.members = {public: module.members[public] for public in PAGES[name]}
    for each in module.members.values():
        if isinstance(each, doc.Class):
            flatten(each)
    return module


def build() -> None:
    render.configure(docformat="numpy", show_source=False)
    modules = {name: page(name) for name in PAGES}
    modules["gknn"].submodules = [modules[name] for name in PAGES if name != "gknn"]
    files = {"index.html": render.html_index(modules), "search.js": render.search_index(modules)}
    for name, module in modules.items():
        files[f"{name.replace('.', '/')}.html"] = render.html_module(module, modules)
    for name, text in files.items():
        (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (FOLDER / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in PAGES["gknn"]:  # a warning from importing another library is not the build's
        getattr(import_module("gknn"), name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        build()
    if caught:
        sys.exit("\n".join(str(warning.message) for warning in caught))
    print(FOLDER / "index.html")
