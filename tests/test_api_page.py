"""The reference keeps up with the public names, and the docstrings with their parameters."""

import inspect
import re
from pathlib import Path

import pytest

import widemargin

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["api.md", "classes-and-functions.rst"])
def test_the_page_has_every_public_name(page):
    assert set(widemargin.__all__) <= set(re.findall(r"\w+", (DOCS / page).read_text(encoding="utf-8")))


@pytest.mark.parametrize("name", [name for name in widemargin.__all__ if name != "kernels"])
def test_a_docstring_names_every_parameter(name):
    public = getattr(widemargin, name)
    parameters = {*inspect.signature(public).parameters} - {"model", "solution"}
    assert parameters <= set(re.findall(r"\w+", public.__doc__))
