"""What to do with a problem that float64 could not solve."""

from ._problem import Problem
from ._solution import Solution
from ._solver import Solver


def settle(solver: Solver, problem: Problem, solution: Solution) -> Solution:
    return solution
