"""Problems drawn at random, each beside scikit-learn."""
