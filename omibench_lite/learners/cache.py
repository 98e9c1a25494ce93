"""Work that the subsets and strategies of one split share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from numbers import Number
from typing import cast

from sklearn.base import BaseEstimator


@dataclass(frozen=True)
class CacheKey[Value]:
    """The base class of keys; a subclass's fields are all that its value depends on."""


class FitCache:
    """Values by typed key. A key holds its objects, so their identities stay unique."""

    def __init__(self) -> None:
        self._values: dict[Hashable, object] = {}

    def get_or_compute[Value](
        self, key: CacheKey[Value], compute: Callable[[], Value]
    ) -> Value:
        """Return the value of ``key``, computing it on first use."""
        if key not in self._values:
            self._values[key] = compute()
        return cast(Value, self._values[key])


class EstimatorKey:
    """Equal for the same object with the same parameters, even if it is unhashable."""

    def __init__(self, estimator: object) -> None:
        self._objects = [estimator]
        if isinstance(estimator, BaseEstimator):  # set_params may reuse one object
            self._objects += estimator.get_params().values()
        self._state = tuple(
            value if isinstance(value, Number | str) else id(value)
            for value in self._objects
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EstimatorKey) and self._state == other._state

    def __hash__(self) -> int:
        return hash(self._state)
