"""Estimates, confidence intervals, and arithmetic on one table of scores."""
