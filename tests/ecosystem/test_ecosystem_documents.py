"""The pages whose code needs other libraries run as written."""

import pytest
from documents import ROOT, run, sources


@pytest.mark.parametrize("name", sources(ecosystem=True))
def test_the_code_runs(name, tmp_path):
    result = run(ROOT / name, tmp_path)
    assert result.returncode == 0, result.stderr
