"""Learners, which connect the array solvers and scikit-learn to the strategies."""
