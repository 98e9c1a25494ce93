"""The example in contributing.md passes test_lessons.py, and violations fail it."""

import inspect

import pytest
import test_lessons as checks
from lesson_format import read_lesson, remove_claims

# The example is shorter than a lesson, and is not on the welcome page.
INAPPLICABLE_CHECKS = {
    checks.test_lesson_has_enough_exercises_and_concept_questions,
    checks.test_prose_is_within_word_budget,
    checks.test_welcome_page_matches_time_line,
}
QUOTE = '"Early wins on average")'
FUNCTION = "def compute_mean(values):\n    return values.mean()\n\n\nax ="
SECOND_EXERCISE = """# ### Exercise 3.2: Twice that

# %%
twice = 2 * sd

# %% [markdown]
# ## Concept"""


def run_check(check, script, cells):
    arguments = {"script": script, "cells": cells}
    check(*[arguments[name] for name in inspect.signature(check).parameters])


def test_example_passes_lesson_checks(example_script):
    for name, check in vars(checks).items():
        is_applicable = name.startswith("test_") and check not in INAPPLICABLE_CHECKS
        if is_applicable and inspect.signature(check).parameters:
            run_check(check, example_script, checks.read_unfolded_cells(example_script))


@pytest.mark.parametrize(
    ("check", "old", "new", "message"),
    [
        ("notebook_matches_script", "One concrete", "Another", "build"),
        ("settings_include_seed_and_are_used", "rng(SEED)", "rng(0)", "unused.*SEED"),
        ("settings_include_seed_and_are_used", "SEED = 0", "SEED = 3", "SEED = 0"),
        ("settings_include_seed_and_are_used", "# Settings", "", "one SETTINGS"),
        ("notebook_has_no_claims", "Exercise, setup", "claim, setup", "import"),
        ("notebook_has_no_claims", "claim(", "say('')\nclaim(", "of their own"),
        ("claims_quote_page_text", QUOTE, '"two are close")', "two are close"),
        ("claims_quote_page_text", QUOTE, '"errors partly cancel")', "errors partly"),
        ("claims_quote_page_text", QUOTE, '"Early")', "too short"),
        ("claims_quote_page_text", "claim(", "print(", "at least one"),
        ("hidden_code_is_within_budget", "exercise_1 =", "x = 1\nexercise_1 =", "hid"),
        (
            "function_names_have_two_or_more_words",
            "ax =",
            FUNCTION.replace("compute_mean", "mean"),
            "'mean'",
        ),
        (
            "visible_functions_read_no_global_variables",
            "ax =",
            FUNCTION.replace("values.", "differences."),
            "compute_mean.*differences",
        ),
        ("lesson_has_title_time_line_and_setup", "**Time:**", "Time", "Time"),
        ("lesson_has_objectives", "## Objectives", "## Aims", "Objectives"),
        ("figures_fit_phone_width", "ax =", "sns.set_theme()\nax =", "setup"),
        ("links_resolve_in_jupyterlab", "#Standard-error", "#standard-error", "has no"),
        ("links_resolve_in_jupyterlab", "#ob.benchmark", "#ob.bench", "has no"),
        ("links_resolve_in_jupyterlab", "pairing.svg", "pairs.svg", "not exist"),
        ("lesson_links_to_glossary_and_api", "glossary.md#", "index.md#", "glossary"),
        ("lesson_links_to_glossary_and_api", "api.md#ob.benchmark", "api.md", "api"),
        ("exercises_are_numbered_in_order", "Exercise 3.1", "Exercise 3.2", "renumber"),
        ("exercises_do_not_reveal_answers", "= None", "= None  # x.std()", "comment"),
        (
            "exercises_do_not_reveal_answers",
            "`differences`",
            "`sd / np.sqrt(REPLICATES)`",
            "reveals",
        ),
        ("exercises_start_unanswered", "exercise_1 =", "exercise_2 =", "exercise_1"),
        ("solutions_display_and_explain_value", "A mean varies less", "", "explain"),
        ("solutions_display_and_explain_value", "\nsd =", "\n# SD\nsd =", "Markdown"),
        ("solutions_display_and_explain_value", "# Solution", "", "add a cell"),
        ("exercises_are_independent", "# ## Concept", SECOND_EXERCISE, "'sd'"),
    ],
)
def test_lesson_check_fails_on_convention_violation(
    example_script, check, old, new, message
):
    source = example_script.read_text(encoding="utf-8")
    assert old in source
    script = example_script.with_stem("03_violation")
    script.write_text(source.replace(old, new), encoding="utf-8")
    example_script.with_suffix(".ipynb").copy(script.with_suffix(".ipynb"))
    # The example's stored outputs stand in for those of a new run.
    cells = remove_claims(read_lesson(script).cells)
    stored_cells = checks.select_code(checks.read_unfolded_cells(example_script))
    for cell, stored in zip(checks.select_code(cells), stored_cells, strict=False):
        cell.outputs = stored.outputs
    with pytest.raises(AssertionError, match=message):
        run_check(getattr(checks, f"test_{check}"), script, cells)


@pytest.mark.parametrize(
    ("check", "modify_outputs", "message"),
    [
        ("solutions_display_and_explain_value", list.clear, "display the value"),
        (
            "figures_fit_phone_width",
            lambda outputs: outputs[0].update(metadata={"image/png": {"width": 900}}),
            "9.0 inches",
        ),
        (
            "outputs_have_no_errors_warnings_or_machine_paths",
            lambda outputs: outputs[0].update(text=str(1 / 3)),
            "round this",
        ),
    ],
)
def test_lesson_check_fails_on_invalid_output(
    example_script, check, modify_outputs, message
):
    cells = checks.read_unfolded_cells(example_script)
    modify_outputs(checks.select_code(cells)[-1].outputs)
    with pytest.raises(AssertionError, match=message):
        run_check(getattr(checks, f"test_{check}"), example_script, cells)
