import pytest
from command_line import X, y
from sklearn.datasets import dump_svmlight_file

from widemargin._cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds X and y as "data". Returns its output, or its message if it must fail."""
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(X, y, "data", zero_based=False)

    def run(command, fails=False):
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        out, run.err = capsys.readouterr()
        assert bool(status) == fails, run.err
        if fails:
            assert out == "" and run.err.count("\n") == 1
            assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
        return run.err if fails else out

    return run
