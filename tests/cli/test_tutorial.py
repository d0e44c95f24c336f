import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorial_prints_and_draws_what_it_shows(cli):
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    make_files, *later_code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(make_files, {})
    blocks = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    steps = [step.splitlines() for step in re.split(r"^\$ ", blocks, flags=re.MULTILINE)[1:]]
    assert len(steps) > 5
    for command, *shown in steps:
        program, *words = shlex.split(command)
        result = cli("", *words)
        assert (program, result.status) == ("gknn", 0), result.err
        assert [line for line in shown if line not in [*result.out.splitlines(), "..."]] == []
    for code in later_code:
        exec(code, {})
    pictures = re.findall(r"\(images/(.*?)\)", page)
    assert sorted(pictures) == sorted(path.name for path in Path().glob("*.png"))
    assert all((DOCS / "images" / name).is_file() for name in pictures)
