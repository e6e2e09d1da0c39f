"""The manual's examples run as they stand, and its links lead somewhere."""

import re

import pytest

from tests.conftest import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if python_blocks(page)])
def test_examples_run(name, python, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(python_blocks(PAGES[name])))
    assert "Traceback" not in python("page.py").stderr


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[name].read_text())
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []
