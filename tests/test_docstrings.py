"""Each public class shows its parameters and an example, and every example runs."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import gknn

PACKAGE = Path(gknn.__file__).parent
# Only these are imported, since some of the others need Numba.
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
CLASSES = [
    pytest.param(value, id=f"{module.__name__}.{name}")
    for module in (gknn, gknn.dask)
    for name in module.__all__
    if inspect.isclass(value := getattr(module, name))
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_print_what_they_show(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.testmod(import_module(module), verbose=False, optionflags=flags).failed == 0


@pytest.mark.parametrize("public", CLASSES)
def test_a_public_class_has_parameters_and_an_example(public):
    text = inspect.cleandoc(public.__doc__ or "")
    assert re.search(r"^Parameters\n-+$", text, re.MULTILINE)
    assert doctest.DocTestParser().get_examples(text)
