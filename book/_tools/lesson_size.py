"""Measure the prose and code of the notebook that a reader opens."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from lesson_format import (
    HIDDEN_CELL_MAGICS,
    group_exercises,
    is_in_solution,
    join_prose,
    remove_claims,
    select_cells,
    strip_magic,
)
from nbformat import NotebookNode

HTML_TAG = re.compile(r"</?(div|details|summary)[^>]*>")
CODE_LINE = re.compile(r"^ *[^#\s]", re.MULTILINE)


@dataclass(frozen=True)
class LessonSize:
    """Counts that exclude solutions and claims, and comments and blank lines."""

    word_count: int
    visible_line_count: int
    hidden_line_count: int
    non_exercise_line_count: int

    @property
    def hidden_proportion(self) -> float:
        line_count = self.visible_line_count + self.hidden_line_count
        return self.hidden_line_count / line_count

    def __str__(self) -> str:
        return (
            f"{self.word_count:,} words, {self.visible_line_count} visible and "
            f"{self.hidden_line_count} hidden code lines "
            f"({self.hidden_proportion:.1%} hidden, "
            f"{self.non_exercise_line_count} outside exercises)"
        )


def count_words(markdown: str) -> int:
    """Count whitespace-separated tokens with a letter or digit, outside HTML tags."""
    tokens = HTML_TAG.sub(" ", markdown).split()
    return len([token for token in tokens if re.search(r"\w", token)])


def count_code_lines(cells: Iterable[NotebookNode]) -> int:
    sources = [strip_magic(cell.source) for cell in cells if cell.cell_type == "code"]
    return len(CODE_LINE.findall("\n".join(sources)))


def measure_lesson(cells: Iterable[NotebookNode]) -> LessonSize:
    """Measure a lesson's cells, whose solutions must be unfolded."""
    cells = [cell for cell in remove_claims(cells) if not is_in_solution(cell)]
    line_count = count_code_lines(cells)
    hidden_line_count = count_code_lines(select_cells(cells, *HIDDEN_CELL_MAGICS))
    exercise_line_count = sum(map(count_code_lines, group_exercises(cells).values()))
    return LessonSize(
        word_count=count_words(join_prose(cells)),
        visible_line_count=line_count - hidden_line_count,
        hidden_line_count=hidden_line_count,
        non_exercise_line_count=line_count - exercise_line_count,
    )
