"""Runs in a lesson's kernel, and isolates the solutions and claims from the lesson.

Readers run neither, so neither may affect the outputs of the other cells.
"""

import warnings
from numbers import Real

import numpy as np
from IPython.core.interactiveshell import InteractiveShell

from omibench_lite.course import Exercise, claim

DEPRECATION_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)
# Smaller than 1% of any count above 5, so the default tolerance of a float accepts it.
FRACTION_OFFSET = 0.05


class NamespaceSnapshot:
    """The variables of a namespace, and the states of its random generators."""

    def __init__(self, namespace: dict[str, object]) -> None:
        self.namespace = namespace
        self.variables = dict(namespace)
        self.generator_states = [
            (value.bit_generator, value.bit_generator.state)
            for value in namespace.values()
            if isinstance(value, np.random.Generator)
        ]

    def restore(self) -> None:
        for name in self.namespace.keys() - self.variables.keys():
            if not name.startswith("_"):  # IPython's history
                del self.namespace[name]
        self.namespace.update(self.variables)
        for bit_generator, state in self.generator_states:
            bit_generator.state = state


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Register the magics of `solutions.add_guards`, and display all deprecations."""
    snapshots = []

    def run_claims(label: str, source: str) -> None:
        snapshot = NamespaceSnapshot(shell.user_ns)
        shell.user_ns["claim"] = claim
        try:
            exec(compile(source, shell.compile.cache(source), "exec"), shell.user_ns)
        finally:
            snapshot.restore()

    def begin_solution(arguments: str) -> None:
        snapshots.append(NamespaceSnapshot(shell.user_ns))

    def end_solution(arguments: str) -> None:
        """`arguments` holds the exercise's name, if any, and optionally --integer."""
        try:
            if arguments:
                name, *options = arguments.split()
                answer = shell.user_ns.get("answer")
                check_solution(shell.user_ns[name], answer, "--integer" in options)
        finally:
            snapshots.pop().restore()

    shell.register_magic_function(run_claims, "cell")
    shell.register_magic_function(begin_solution, "line")
    shell.register_magic_function(end_solution, "line")
    for category in DEPRECATION_WARNINGS:
        warnings.simplefilter("default", category)


def check_solution(exercise: Exercise, answer: object, is_integer: bool) -> None:
    """Require that `exercise` accepts `answer`, and rejects its own wrong answers."""
    assert answer is not None, "The solution must set `answer`."
    hint = exercise.objection(answer)
    assert hint is None, f"The solution's answer {answer!r} is rejected: {hint}"
    for wrong_answer, hint in exercise.wrong:
        assert exercise.objection(wrong_answer), (
            f"The wrong answer with hint {hint!r} is accepted."
        )
    if is_integer and isinstance(answer, Real):
        fraction = answer - FRACTION_OFFSET
        assert exercise.objection(fraction), (
            f"The question asks for a whole number, but {fraction} is accepted. "
            "Pass an int as `expected`."
        )
