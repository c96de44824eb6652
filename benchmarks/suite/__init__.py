"""The asv suite: regressions between commits, on generated data."""
