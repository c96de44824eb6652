"""LIBSVM's text, models and conventions, on top of `Model`. Nothing here needs scikit-learn."""
