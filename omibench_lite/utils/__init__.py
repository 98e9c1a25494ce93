"""Utilities for every layer: validation, sample IDs, tables, splits and parallelism."""
