"""Studies, and the validation and encoding of their tables."""
