"""The integration strategies, which are scikit-learn estimators."""
