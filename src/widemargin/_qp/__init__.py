"""The one quadratic programme behind every model: its solver, solution, bias and support vectors."""
