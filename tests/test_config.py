import os
import subprocess
import sys

import threadpoolctl

import widemargin


def facts(output):
    return {name: value.strip() for name, value in (line.split(":", 1) for line in output.splitlines())}


def test_shows_the_thread_count_in_force(capsys):
    with threadpoolctl.threadpool_limits(1):
        widemargin.show_config()
    assert facts(capsys.readouterr().out)["threads"] == "1"


def test_follows_the_environment():
    environment = os.environ | {"WIDEMARGIN_ISA": "baseline", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", "import widemargin; widemargin.show_config()"]
    shown = facts(subprocess.check_output(command, env=environment, text=True))
    assert shown["instruction set"].startswith("baseline (available: baseline")
    assert shown["threads"] == "1"
    assert shown["widemargin"] == widemargin.__version__
