"""Read a researcher's tables, and save and load fitted models."""
