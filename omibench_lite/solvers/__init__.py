"""Solvers on arrays, which every strategy and evaluation shares."""
