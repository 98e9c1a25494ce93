"""Each reader's notebook, with its settings at their minima.

`lessons.py settings` also runs the maxima and the remaining choices, which are slower.
"""

import pytest
from lesson_format import find_lesson_scripts, get_skip_reason
from lessons import execute_cells, list_boundary_settings, read_reader_cells


@pytest.mark.parametrize("script", find_lesson_scripts(), ids=lambda path: path.stem)
def test_minimum_settings_run_without_error_or_warning(script):
    skip_reason = get_skip_reason(script)
    if skip_reason:
        pytest.skip(skip_reason)
    # The list is empty if SEED is the only setting; nbval has run that lesson.
    for values in list_boundary_settings(script)[:1]:
        problems = execute_cells(read_reader_cells(script, values), script.parent)
        assert not problems, "\n".join([f"with {values}:", *problems])
