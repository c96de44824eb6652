"""docs/api.md keeps up with the public names."""

import inspect
import re
from pathlib import Path

import widemargin

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


def test_the_page_has_every_public_name_and_solver_parameter():
    parameters = [*inspect.signature(widemargin.solve_dual).parameters, *widemargin.SVC().get_params()]
    assert {*widemargin.__all__, *parameters} <= set(re.findall(r"`(\w+)", PAGE))
