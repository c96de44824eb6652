"""The examples and the docs' code run as written."""

import pytest
from documents import ROOT, code_of, run, sources


@pytest.mark.parametrize("name", sources(ecosystem=False))
def test_the_code_runs(name, tmp_path):
    result = run(ROOT / name, tmp_path)
    assert result.returncode == 0, result.stderr
    assert bool(list(tmp_path.glob("*.png"))) == ("savefig" in code_of(ROOT / name))


def test_blocks_share_a_namespace_and_a_failure_names_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n```sh\nmake\n```\n- An item\n  ```python\n  1 / x\n  ```\n")
    result = run(page, tmp_path)
    assert result.returncode == 1 and 'page.md", line 9' in result.stderr and "ZeroDivisionError" in result.stderr
