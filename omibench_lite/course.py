"""Support for the lessons: settings, hidden cells, computed text and exercises."""

import ast
import inspect
import math
import os
import re
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from types import SimpleNamespace
from typing import TYPE_CHECKING, SupportsFloat

import matplotlib as mpl
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .plots import PALETTE

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = ["Exercise", "claim", "say", "setup"]

#: The largest seed that scikit-learn accepts as ``random_state``.
MAX_SEED = 2**32 - 1
#: Absorbs differences between sound implementations, such as ``ddof`` at n > 50.
DEFAULT_RELATIVE_TOLERANCE = 0.01
#: Absorbs floating-point error when the expected value is 0 or a rounding tie.
FLOAT_TOLERANCE = 1e-9
#: With one significant digit, 0.1 would match every value from 0.095 to 0.15.
MIN_SIGNIFICANT_DIGITS = 2

_SETTING_LINE = re.compile(r"([A-Z][A-Z\d_]*) = (-?[\d_.]+|\"[^\"]*\") *(?:#(.*))?")
_SETTING_RANGE = re.compile(r"(-?\d[\d_.]*) to (-?\d[\d_.]*)$")
_MORE_DIGITS_HINT = "That is rounded too coarsely to check. Give more digits."


def setup() -> None:
    """Set the style of figures and tables, and register the lessons' cell magics."""
    # seaborn's grids manage their own layout, and conflict with constrained layout.
    mpl.rc("figure", figsize=(6.4, 3.4), dpi=100, autolayout=True, facecolor="white")
    mpl.rc("font", size=13)  # 10 px when a figure is scaled to a phone's width
    mpl.rc("axes", prop_cycle=mpl.rcsetup.cycler(color=PALETTE), titlesize="medium")
    mpl.rc("axes.spines", top=False, right=False)
    mpl.rc("legend", frameon=False)
    pd.set_option("display.width", 76, "display.max_columns", 12)
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if shell is not None:
        from matplotlib_inline.backend_inline import set_matplotlib_formats

        set_matplotlib_formats("retina")
        register = partial(shell.register_magic_function, magic_kind="cell")
        register(partial(_run_hidden_cell, shell, {}), magic_name="hidden")
        register(partial(_run_settings_check, shell), magic_name="check_settings")


def say(markdown: str) -> None:
    """Display text that contains computed values.

    Args:
        markdown: The text, as Markdown.
    """
    from IPython.display import Markdown, display

    display(Markdown(markdown))


def claim(holds: ArrayLike, statement: str) -> None:
    """Check a statement of a lesson's text, and print a note if it is false.

    Args:
        holds: A Boolean, or an array or table in which every value must be true.
        statement: The words of the text that ``holds`` supports.

    Raises:
        AssertionError: If the statement is false and ``OMIBENCH_STRICT`` is ``1``,
            as it is when lessons are built or tested.
    """
    # Comparing with {True} also rejects NaN, an empty array and a generator.
    if set(np.ravel(holds).tolist()) == {True}:
        return
    if _is_strict():
        raise AssertionError(f'This claim of the text is false: "{statement}"')
    print(f'With your changes, this part of the text no longer holds: "{statement}"')


def _is_strict() -> bool:
    return os.environ.get("OMIBENCH_STRICT") == "1"


def _run_hidden_cell(
    shell: InteractiveShell, hidden_names: dict[str, object], label: str, source: str
) -> None:
    """Run ``source`` on a copy of the user namespace; export only its exercises."""
    namespace = hidden_names | shell.user_ns
    exercise_names = re.findall(r"^(exercise_\d+) =", source, re.MULTILINE)
    try:
        exec(compile(source, shell.compile.cache(source), "exec"), namespace)
    except Exception as error:
        if _is_strict():
            raise
        message = f"This cell cannot be computed with your changes: {error!r}."
        print(message, "You can continue with the lesson.")
        placeholder = SimpleNamespace(check=lambda answer: print(message))
        shell.user_ns.update(dict.fromkeys(exercise_names, placeholder))
    else:
        hidden_names.update(namespace)
        shell.user_ns.update({name: namespace[name] for name in exercise_names})


class _SettingError(ValueError):
    """An invalid setting. IPython displays the message without a traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


@dataclass(frozen=True)
class Setting:
    """A value in a lesson's settings cell.

    Args:
        name: The variable's name.
        default: The value that the text describes. Its type is the setting's type.
        allowed: The choices of a string, or the minimum and maximum of a number.
    """

    name: str
    default: str | float
    allowed: tuple[str | float, ...]

    def _check_value(self, namespace: Mapping[str, object]) -> None:
        value = namespace.get(self.name)
        if isinstance(self.default, str):
            rule = "one of " + ", ".join(map(repr, self.allowed))
            is_valid = isinstance(value, str) and value in self.allowed
        else:
            minimum, maximum = map(float, self.allowed)
            is_integer = isinstance(self.default, int)
            noun = "an integer" if is_integer else "a number"
            rule = f"{noun} from {self.allowed[0]} to {self.allowed[1]}"
            is_valid = (
                isinstance(value, Real)
                and not isinstance(value, bool)
                and (isinstance(value, Integral) or not is_integer)
                and not value < minimum
                and value <= maximum
            )
        if not is_valid:
            actual = f"got {value!r}" if self.name in namespace else "it is not defined"
            raise _SettingError(f"{self.name} must be {rule}; {actual}. Correct it.")


def parse_settings(source: str) -> list[Setting]:
    """Parse a lesson's settings cell.

    Args:
        source: One assignment a line. The comment after a number ends with its
            range, as in ``0 to 0.9``; that after a string quotes its choices.
            ``SEED`` needs no range.

    Returns:
        The settings, in order.

    Raises:
        ValueError: If a line has another form, or a default is not allowed.
    """
    settings = []
    for line in re.findall(r"^[^#\n].*", source, re.MULTILINE):
        assignment = _SETTING_LINE.fullmatch(line)
        allowed = _parse_allowed_values(*assignment.groups("")) if assignment else ()
        if assignment is None or not allowed:
            raise ValueError(
                "A setting must have the form `SIZE = 200  # samples: 30 to 500` or "
                f'`METRIC = "mse"  # "mse" or "mae"`; got `{line}`.'
            )
        setting = Setting(assignment[1], ast.literal_eval(assignment[2]), allowed)
        setting._check_value({setting.name: setting.default})
        settings.append(setting)
    return settings


def _parse_allowed_values(
    name: str, literal: str, comment: str
) -> tuple[str | float, ...]:
    if name == "SEED":
        return (0, MAX_SEED)
    if literal.startswith('"'):
        return tuple(re.findall(r'"([^"]*)"', comment))
    bounds = _SETTING_RANGE.search(comment)
    return tuple(map(ast.literal_eval, bounds.groups())) if bounds else ()


def _run_settings_check(shell: InteractiveShell, label: str, source: str) -> None:
    """Validate the user's settings against ``source``; announce any that differ."""
    changes = []
    for setting in parse_settings(source):
        setting._check_value(shell.user_ns)
        value = shell.user_ns[setting.name]
        if value != setting.default:
            changes.append(f"`{setting.name}` from {setting.default} to {value}")
    if changes:
        say(
            '<div class="alert alert-warning">\n\n'
            f"**You changed {', and '.join(changes)}.** "
            "The outputs below use your settings. The text and the solutions "
            "describe the default settings, so they may disagree with the outputs."
            "\n\n</div>"
        )


@dataclass(frozen=True)
class Exercise:
    """Checks a reader's answer, and gives a hint when it is wrong.

    A float also matches its correct rounding to two or more significant digits,
    unless that rounding matches an entry of ``wrong`` too.

    Args:
        expected: A number or string; a set, list, Series or dictionary of those; or
            a function of the answer that returns True, False or a hint.
        hint: The hint for a wrong answer that has none of its own.
        wrong: Pairs of a common wrong answer and its hint.
        tolerance: The largest absolute error in a number. The default is 1% of a
            float, and 0 for an ``int``.

    Example:
        >>> exercise = Exercise(0.227, "Square it.", wrong=[(0.476, "That is r.")])
        >>> exercise.check(0.23)
        Correct.
        >>> exercise.check(0.48)
        Not yet. That is r.
    """

    expected: object
    hint: str
    wrong: Sequence[tuple[object, str]] = ()
    tolerance: float | None = None

    def check(self, answer: object) -> None:
        """Print whether an answer is correct.

        Args:
            answer: The reader's answer, or ``None`` if there is none yet.

        Raises:
            AssertionError: If it is wrong and ``OMIBENCH_STRICT`` is ``1``.
        """
        if answer is None:
            print("Not answered yet.")
            return
        hint = self.objection(answer)
        if hint is None:
            print("Correct.")
        elif _is_strict():
            raise AssertionError(f"Not yet. {hint} Got {answer!r}.")
        else:
            print(f"Not yet. {hint}")

    def objection(self, answer: object) -> str | None:
        """Find the most specific hint for an answer.

        Args:
            answer: The reader's answer.

        Returns:
            ``None`` if it is correct, and otherwise a hint. If the answer is a
            function or estimator that raises an exception, the hint shows it.
        """
        try:
            verdict = self._evaluate(answer, self.expected, min_digits=None)
        except Exception as error:
            if _contains_code(answer):
                return self._format_exception(error)
            verdict = False  # the answer has the wrong type or shape
        if verdict is True:
            return None
        is_rounding = self._is_rounding(answer, MIN_SIGNIFICANT_DIGITS)
        for wrong_answer, hint in self.wrong:
            if self._is_match(answer, wrong_answer, MIN_SIGNIFICANT_DIGITS):
                return _MORE_DIGITS_HINT if is_rounding else hint
        if is_rounding:
            return None
        if self._is_rounding(answer, min_digits=1):
            return _MORE_DIGITS_HINT
        return verdict or self.hint

    def _is_rounding(self, answer: object, min_digits: int) -> bool:
        if callable(self.expected):
            return False
        return self._is_match(answer, self.expected, min_digits)

    def _is_match(self, answer: object, target: object, min_digits: int) -> bool:
        with suppress(Exception):  # the answer has the wrong type or shape
            return self._evaluate(answer, target, min_digits) is True
        return False

    def _evaluate(
        self, answer: object, target: object, min_digits: int | None
    ) -> bool | str:
        """Compare with ``target``, allowing rounding to ``min_digits`` if given."""
        if callable(target):
            verdict = answer is target or target(answer)
            return verdict if isinstance(verdict, str) else bool(verdict)
        match target, answer:
            case str(), str():
                return answer.strip().casefold() == target.casefold()
            case bool() | np.bool_(), _:
                return isinstance(answer, bool | np.bool_) and bool(answer == target)
            case Real(), _:
                return self._compare_numbers(answer, target, min_digits)
            case set() | frozenset(), Iterable():
                return set(answer) == target
            case Mapping() | pd.Series(), Mapping() | pd.Series() | pd.DataFrame():
                items = dict(answer.items())
                if set(items) != set(target.keys()):
                    return False
                pairs = [(items[key], value) for key, value in target.items()]
            case list() | tuple() | np.ndarray(), Iterable():
                pairs = list(zip(answer, target, strict=True))
            case _:
                return bool(answer == target)
        return all(self._evaluate(*pair, min_digits) is True for pair in pairs)

    def _compare_numbers(
        self, answer: object, target: Real, min_digits: int | None
    ) -> bool:
        if not isinstance(answer, SupportsFloat) or getattr(answer, "ndim", 0) > 0:
            return False
        actual = float(answer)
        expected = float(target)
        error = abs(actual - expected)
        if isinstance(target, Integral):
            return actual.is_integer() and error <= (self.tolerance or 0)
        tolerance = self.tolerance
        if tolerance is None:
            tolerance = DEFAULT_RELATIVE_TOLERANCE * abs(expected) + FLOAT_TOLERANCE
        if error <= tolerance:
            return True
        if min_digits is None or expected == 0 or not math.isfinite(error):
            return False
        last_digit = int(Decimal(str(actual)).normalize().as_tuple().exponent)
        last_required_digit = Decimal(str(expected)).adjusted() - min_digits + 1
        rounding_unit = 10.0 ** min(last_digit, last_required_digit)
        return error <= rounding_unit * (0.5 + FLOAT_TOLERANCE)

    def _format_exception(self, error: Exception) -> str:
        """Format ``error`` without the checker's frames, which reveal the answer."""
        checker_files = {__file__}
        if inspect.isfunction(self.expected):
            checker_files.add(self.expected.__code__.co_filename)
        frames = traceback.extract_tb(error.__traceback__)
        visible = [frame for frame in frames if frame.filename not in checker_files]
        lines = traceback.format_list(visible) + traceback.format_exception_only(error)
        return "Running your code raised an error:\n" + "".join(lines).rstrip()


def _contains_code(answer: object) -> bool:
    """Whether ``answer`` is, or contains, a function or an estimator."""
    if isinstance(answer, Mapping):
        return any(map(_contains_code, answer.values()))
    if isinstance(answer, list | tuple):
        return any(map(_contains_code, answer))
    return callable(answer) or hasattr(answer, "fit")
