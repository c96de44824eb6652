"""scikit-learn's own estimators: the patch, and conversion to and from them."""
