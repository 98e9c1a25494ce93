"""Settings, hidden cells, claims and exercises, as a reader and the tools use them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from sklearn.linear_model import Ridge
from traitlets.config import Config

from omibench_lite import course
from omibench_lite.course import Exercise, Setting, claim, parse_settings

HINT = "General hint."
SETTINGS = """\
SEED = 0
# A comment on its own line.
SIZE = 200  # samples in 2 groups: 30 to 2_000
OVERLAP = 0.9  # -0.5 to 0.99
METRIC = "mse"  # "mse" or "rmse"
"""


@pytest.fixture(autouse=True)
def disable_strict_mode(monkeypatch):
    monkeypatch.delenv("OMIBENCH_STRICT", raising=False)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """An IPython shell after `setup`, in which `say` prints."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setattr(course, "say", print)
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    with plt.rc_context(), pd.option_context("display.width", 80):
        course.setup()
        yield shell
    pd.reset_option("display.max_columns")
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def run_settings_check(shell, change):
    shell.run_cell(f"{SETTINGS}{change}")
    return shell.run_cell(f"%%check_settings\n{SETTINGS}")


def test_parse_settings_reads_defaults_ranges_and_choices():
    assert parse_settings(SETTINGS) == [
        Setting("SEED", 0, (0, 2**32 - 1)),
        Setting("SIZE", 200, (30, 2000)),
        Setting("OVERLAP", 0.9, (-0.5, 0.99)),
        Setting("METRIC", "mse", ("mse", "rmse")),
    ]


@pytest.mark.parametrize(
    "line",
    ["SIZE = 2", "SIZE = 2  # 3 to 9", "SIZE = [2]  # 1 to 3", 'SIZE = "a"  # b'],
)
def test_parse_settings_rejects_malformed_line(line):
    with pytest.raises(ValueError, match="SIZE"):
        parse_settings(line)


@pytest.mark.parametrize(
    ("change", "parts"),
    [
        ("OVERLAP = 1", ["OVERLAP", "0.99", "got 1."]),
        ("OVERLAP = float('nan')", ["OVERLAP", "nan"]),
        ("OVERLAP = 0,7", ["OVERLAP", "(0, 7)"]),
        ("SIZE = 50.0", ["SIZE", "integer", "50.0"]),
        ("SIZE = '50'", ["SIZE", "'50'"]),
        ("SEED = True", ["SEED", "True"]),
        ("SEED = 10**400", ["SEED", "got 1000"]),
        ("METRIC = 'RMSE'", ["METRIC", "'rmse'", "'RMSE'"]),
        ("del SIZE", ["SIZE", "not defined"]),
    ],
)
def test_invalid_setting_stops_with_one_line(shell, capsys, change, parts):
    assert not run_settings_check(shell, change).success
    (line,) = capsys.readouterr().out.splitlines()
    assert [part for part in parts if part not in line] == []


def test_changed_settings_display_one_notice(shell, capsys):
    assert run_settings_check(shell, "").success
    assert capsys.readouterr().out == ""
    assert run_settings_check(shell, "OVERLAP = 0; METRIC = 'rmse'").success
    notice = capsys.readouterr().out
    assert notice.count("<div") == 1
    assert "`OVERLAP` from 0.9 to 0" in notice
    assert "`METRIC` from mse to rmse" in notice
    assert "SIZE" not in notice


def test_hidden_cell_exports_only_exercises(shell):
    shell.run_cell("size = 4")
    shell.run_cell("%%hidden code that checks the text\nsize = 0\nsecret = 48")
    shell.run_cell("%%hidden code that checks your answer\nexercise_1 = secret + size")
    assert shell.user_ns["size"] == 4
    assert shell.user_ns["exercise_1"] == 52
    assert "secret" not in shell.user_ns


def test_hidden_cell_error_is_raised_only_in_strict_mode(shell, capsys, monkeypatch):
    cell = "%%hidden\nexercise_1 = 1 / 0"
    assert shell.run_cell(cell).success
    assert shell.run_cell("exercise_1.check(3)").success
    lines = capsys.readouterr().out.splitlines()
    assert ["ZeroDivisionError" in line for line in lines] == [True, True]
    monkeypatch.setenv("OMIBENCH_STRICT", "1")
    assert isinstance(shell.run_cell(cell).error_in_exec, ZeroDivisionError)


@pytest.mark.parametrize("holds", [True, np.True_, [True], pd.DataFrame([[True] * 2])])
def test_true_claim_prints_nothing(holds, capsys):
    claim(holds, "B helps")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "holds", [False, [True, False], [], None, np.nan, 0.3, (x for x in [False])]
)
def test_false_claim_prints_note_or_raises_in_strict_mode(holds, capsys, monkeypatch):
    claim(holds, "B helps")
    assert '"B helps"' in capsys.readouterr().out
    monkeypatch.setenv("OMIBENCH_STRICT", "1")
    with pytest.raises(AssertionError, match="B helps"):
        claim(holds, "B helps")


@pytest.mark.parametrize(
    ("expected", "correct", "incorrect"),
    [
        (2.0, [2, np.float32(2.01)], [2.1, -2, np.nan, "2", [2.0], np.full(2, 2.0)]),
        (48, [48, 48.0, np.int64(48)], [47.95, 48.001, 47, 50, "48"]),
        (np.int64(4800), [4800], [4801]),
        ({"A": 5}, [{"A": 5.0}], [{"A": 4.99}]),
        (lambda answer: 1 / answer == 1, [1], [0]),
        ("early", [" Early "], ["late", 1]),
        (True, [np.True_], [False, 1, "True"]),
        ({"A", "B"}, [["B", "A"]], [["A"], 3]),
        (["A", 1.0], [("a", 1.001)], [[1.0, "A"], ["A"], ["A", 1.0, 2]]),
        ({"A": 1.0}, [pd.Series({"A": 1.0})], [{"A": 2}, {"A": 1, "B": 1}, 1.0]),
        (lambda answer: answer > 3, [4], [3, "four", np.array([4, 5])]),
        # Rounding
        (0.227, [0.23], [0.22, 0.231, 0.24, 0, np.inf]),
        (-0.01349, [-0.013], [-0.014, 0.013, 0]),
        (0.204, [0.2], [0.21]),
        (0.125, [0.12, 0.13], [0.11]),
        (1234.5, [1200], [1300]),
        ({"A": 0.227, "B": 1.04}, [{"A": 0.23, "B": 1}], [{"A": 0.22, "B": 1}]),
    ],
)
def test_check_by_expected_type(expected, correct, incorrect, capsys):
    exercise = Exercise(expected, HINT)
    for answer in correct + incorrect:
        exercise.check(answer)
    verdicts = ["Correct."] * len(correct) + [f"Not yet. {HINT}"] * len(incorrect)
    assert capsys.readouterr().out.splitlines() == verdicts


def test_coarse_or_ambiguous_rounding_asks_for_more_digits():
    assert "more digits" in Exercise(0.227, HINT).objection(0.2)
    exercise = Exercise(0.227, HINT, wrong=[(0.234, "Biased.")])
    assert "more digits" in exercise.objection(0.23)
    assert exercise.objection(0.234) == "Biased."
    assert exercise.objection(0.227) is None


def test_wrong_answer_gets_own_hint():
    exercise = Exercise(0.5, HINT, [(-0.5, "Check the sign.")], tolerance=0.1)
    assert exercise.objection(-0.45) == "Check the sign."
    assert exercise.objection(0.59) is None


def test_strict_mode_raises_on_wrong_answer_but_not_on_none(capsys, monkeypatch):
    monkeypatch.setenv("OMIBENCH_STRICT", "1")
    Exercise(1, HINT).check(None)
    assert capsys.readouterr().out == "Not answered yet.\n"
    with pytest.raises(AssertionError, match="Got 2"):
        Exercise(1, HINT).check(2)


def test_integer_with_tolerance_rejects_fraction():
    exercise = Exercise(100, HINT, tolerance=2)
    assert [exercise.objection(n) for n in (98, 99.5, 103)] == [None, HINT, HINT]


def test_checker_function_returns_own_hint():
    def compare_grids(grids):
        return grids[0] == grids[1] or "The grids differ."

    exercise = Exercise(compare_grids, HINT, [([[1], [2]], "Unrepaired.")])
    assert exercise.objection([[0.01, 1000], [0.01, 1000]]) is None
    assert exercise.objection([[1], [3]]) == "The grids differ."
    assert exercise.objection([[1], [2]]) == "Unrepaired."
    assert exercise.objection(3) == HINT


def test_answer_repaired_in_place_is_accepted():
    repaired = pd.Series({"estimate": 0.1})
    assert Exercise(repaired, HINT, [(repaired, "Old.")]).objection(repaired) is None


def test_error_in_answer_function_is_shown_without_checker_source(shell, capsys):
    shell.run_cell(
        "%%hidden\nfrom omibench_lite.course import Exercise\n"
        "exercise_1 = Exercise(lambda function: function(4) == 31415, 'Hint.')"
    )
    shell.run_cell("def double_size(size):\n    return 2 * sise")
    assert shell.run_cell("exercise_1.check(double_size)").success
    output = capsys.readouterr().out
    assert "return 2 * sise" in output
    assert "NameError" in output
    assert "31415" not in output


def test_error_in_answer_estimator_is_shown():
    exercise = Exercise(lambda models: models["a"].fit([[0], [1]], [0, 1]), HINT)
    assert "'alpha'" in exercise.objection({"a": Ridge(alpha=-1)})
