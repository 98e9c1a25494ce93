"""The table in which a user gives a survival outcome."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..utils.alignment import label_samples
from ..utils.validation import format_items

_COLUMNS = ["time", "event"]
_DATE_TYPES = ("date", "datetime", "datetime64", "period")
_DURATION_TYPES = ("timedelta", "timedelta64")


class Survival(pd.DataFrame):
    """A survival outcome: a table of ``time`` and ``event``, matched by sample ID.

    See :doc:`/notebooks/11_survival`.

    Args:
        time: How long each sample was followed: numbers, or durations, which become
            days.
        event: True or 1 if the event was seen at that time, and false or 0 if
            follow-up ended first (censoring).

    Raises:
        ValueError: If a time is negative, a date or text, if an event is coded in
            another way, or if the sample IDs of the two do not match.

    Example:
        >>> import omibench_lite as ob
        >>> ob.Survival([300, 40], [0, 1])
            time  event
        0  300.0  False
        1   40.0   True
    """

    def __init__(self, time: pd.Series | ArrayLike, event: pd.Series | ArrayLike):
        columns = label_samples({"the times": time, "the events": event})
        if any(column.ndim != 1 for column in columns.values()):
            raise ValueError("time and event must each be one column of a table.")
        data = {
            "time": _parse_times(pd.Series(columns["the times"])),
            "event": _parse_events(pd.Series(columns["the events"])),
        }
        super().__init__(data)  # type: ignore[call-arg]

    @property
    def _constructor(self) -> Callable[..., pd.DataFrame]:
        return _construct_derived_table


def _construct_derived_table(*args: Any, **kwargs: Any) -> pd.DataFrame:
    """Keep the type for selected rows, which need no second validation."""
    frame = pd.DataFrame(*args, **kwargs)
    if list(frame.columns) != _COLUMNS:
        return frame
    survival = object.__new__(Survival)
    pd.DataFrame.__init__(survival, frame)  # type: ignore[call-arg]
    return survival


def _parse_times(time: pd.Series) -> pd.Series:
    time = time.astype(object)
    value_type = pd.api.types.infer_dtype(time, skipna=True)
    if value_type in _DATE_TYPES:
        raise ValueError(
            f"time must hold durations; got dates ({format_items(time.dropna(), 1)}). "
            "Subtract the date on which follow-up started, as in end - start."
        )
    if value_type in _DURATION_TYPES:
        time = pd.to_timedelta(time) / pd.Timedelta(days=1)
    numbers = pd.to_numeric(time.where(time.notna()), errors="coerce").astype(float)
    is_invalid = time.notna() & ~numbers.between(0, np.inf, "left")
    if is_invalid.any():
        invalid = time[is_invalid]
        raise ValueError(
            f"time must be a number of at least 0; got {format_items(invalid, 3)} "
            f"(sample {format_items(invalid.index, 3)}). Give the time from the start "
            "of follow-up, or make it missing."
        )
    return numbers


def _parse_events(event: pd.Series) -> pd.Series:
    event = event.astype(object)
    known = event.dropna()
    if not known.isin([0, 1]).all():
        raise ValueError(
            "event must be true or 1 where the event was seen, and false or 0 where it "
            f"was not; got {format_items(known.unique())}. Say which value is the "
            "event, as in status.map({'dead': 1, 'alive': 0})."
        )
    return event.astype("Float64") == 1
