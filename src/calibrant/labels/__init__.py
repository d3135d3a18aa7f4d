"""Label sets: scikit-learn estimators that predict whole sets, each with a confidence."""
