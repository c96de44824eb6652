"""The margins of a fitted estimator."""
