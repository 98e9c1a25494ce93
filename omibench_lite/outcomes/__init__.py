"""The outcome types. Each module holds all that depends on one type."""

from . import categorical, continuous, survival  # importing a type registers it

__all__ = ["categorical", "continuous", "survival"]
