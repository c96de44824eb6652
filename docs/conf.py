"""The site's settings. `make docs` gathers its pages, from docs/ and from beside it, in one folder."""

import re
from typing import Any

import widemargin

project = "widemargin"
release = widemargin.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["scripts", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
smartquotes = False  # the quotes in a docstring are those of code
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": ["scripts/recipes", "scripts/pictures"],
    "gallery_dirs": ["recipes", "pictures"],
    "filename_pattern": r"\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": 3600,
    "show_signature": False,
    "capture_repr": (),
}

html_theme = "pydata_sphinx_theme"
html_title = f"widemargin {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_show_sourcelink = False
html_sidebars = {"index": []}

# A link is written for the repository. These turn it into one for the gathered folder.
LINKS = {
    r"\]\((?:\.\./)?benchmarks/README\.md": "](benchmarks.md",
    r"\]\((?:\.\./)?examples/(\w+/\w+)\.py": r"](\1.rst",
    r"\]\((?:\.\./)?(?:docs/|(?=[A-Z]+\.md))": "](",
}


def relink(app: Any, name: str, source: list[str]) -> None:
    for pattern, replacement in LINKS.items():
        source[0] = re.sub(pattern, replacement, source[0])


def refer_to_scikit_learn(app: Any, kind: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    """An inherited method's own text links to pages that this site does not have."""
    if getattr(member, "__module__", "").startswith("sklearn."):
        lines[:] = ["As in scikit-learn."]


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", refer_to_scikit_learn, priority=0)
    app.connect("source-read", relink)
