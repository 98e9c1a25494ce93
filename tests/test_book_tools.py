"""The book's tools, on temporary lessons, sites and repositories."""

import base64
import re
import shutil
import subprocess
import sys
from pathlib import Path

import api_page
import lesson_format
import lessons
import nbformat
import pytest
from bs4 import BeautifulSoup
from lesson_size import LessonSize, measure_lesson
from site_downloads import make_standalone_notebook
from site_links import find_github_repository

from omibench_lite import datasets

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / "book" / "_tools"
PREAMBLE = """\
# %%
from omibench_lite.course import Exercise, say, setup
setup()
# %%
# Settings
SEED = 0
SIZE = 4  # 2 to 9
"""
EXERCISE = """\
# %% [markdown]
# ### Exercise 1.1: Give a whole number
# %%
exercise_1 = Exercise({expected}, "Count.", wrong=[({wrong}, "Too few.")])
# %%
answer = None
exercise_1.check(answer)
# %%
# Solution
{solution}
# %% [markdown]
# An explanation.
#
# ## Afterwards
"""


def format_exercise(expected="48", wrong="47", solution="answer = 48"):
    return EXERCISE.format(expected=expected, wrong=wrong, solution=solution)


def join_printed_text(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return "".join(output.get("text", "") for output in outputs)


def run_pytest(directory, *options):
    """Run pytest with this project's conftest.py, and return its output."""
    shutil.copy(ROOT / "tests" / "conftest.py", directory)
    python_path = f"pythonpath={ROOT.as_posix()!r} {TOOLS.as_posix()!r}"
    command = [sys.executable, "-m", "pytest", "-o", python_path, *options]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True).stdout


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(lesson_format, "NOTEBOOKS", tmp_path)
    return tmp_path / "01_trial.py"


# lessons.py


def test_build_is_reproducible(script):
    script.write_text("# %%\nimport matplotlib.pyplot as plt\nplt.plot([1, 2]);\n")
    contents = []
    for _ in range(2):
        assert lessons.main(["build", "01"]) == 0
        contents.append(script.with_suffix(".ipynb").read_bytes())
    assert contents[0] == contents[1]
    assert b"image/png" in contents[0]


def test_build_reports_each_problem_and_writes_nothing(script, capsys):
    problems_by_cell = {
        "# %%\nclaim(SIZE > 4, 'it is large')\n": '"it is large"',
        "# %%\nprint(1)\nclaim(True, 'it is true')\n": "must display nothing",
        "# %%\nimport warnings\nwarnings.warn('careful')\n": "UserWarning: careful",
        # Python's default filters hide a deprecation that a library triggers.
        "# %%\nwarnings.warn_explicit('old', DeprecationWarning, 'library.py', 1)\n": (
            "DeprecationWarning: old"
        ),
        format_exercise(solution="answer = 49"): "answer 49 is rejected",
        format_exercise(solution="result = 48"): "must set `answer`",
        format_exercise(wrong="48"): "'Too few.' is accepted",
        format_exercise(expected="48.0"): "47.95 is accepted",
        "# %%\nsay({}[SIZE])\n": "KeyError",
    }
    script.write_text(PREAMBLE + "".join(problems_by_cell))
    assert lessons.main(["build", "01"]) == 1
    report = capsys.readouterr().out
    assert [text for text in problems_by_cell.values() if text not in report] == []
    assert not script.with_suffix(".ipynb").exists()


def test_build_reports_setting_without_range(script, capsys):
    script.write_text(PREAMBLE + "WIDTH = 3\n")
    assert lessons.main(["build", "01"]) == 1
    assert "WIDTH = 3" in capsys.readouterr().out


def test_solutions_and_claims_have_no_side_effects(script):
    generator = "# %%\nimport numpy as np\nrng = np.random.default_rng(0)\n"
    claims = "# %%\nextra = rng.random()\nSIZE = 1\nclaim(extra < 1, 'it is small')\n"
    solution = """\
answer = 6 * 8
SIZE = extra = rng.random()
print(answer)
# %% alt="A rising line."
import matplotlib.pyplot as plt
plt.plot([1, 2]);
# %%
claim(answer == 48, "it is 48")
# %%
say("Computed text.")"""
    check = """# %%
is_first_draw = rng.random() == np.random.default_rng(0).random()
print(answer, SIZE, "extra" in globals(), is_first_draw)
"""
    exercise = format_exercise(solution=solution)
    script.write_text(PREAMBLE + generator + claims + exercise + check)
    assert lessons.main(["build", "01"]) == 0
    stored = script.with_suffix(".ipynb").read_text(encoding="utf-8")
    assert "claim" not in stored
    cells = nbformat.reads(stored, 4).cells
    assert join_printed_text(cells) == "Not answered yet.\nNone 4 False True\n"

    *_, folded, heading, _ = cells
    assert heading.source == "## Afterwards"
    assert folded.cell_type == "markdown"
    (figure,) = folded.attachments
    parts = ["<details>", "6 * 8", "\n48\n", figure, "Computed text.", "An explanation"]
    assert re.match(".*".join(map(re.escape, parts)), folded.source, re.DOTALL)
    assert "say(" not in folded.source


def test_seeds_reports_failing_seed(script, capsys):
    script.write_text(PREAMBLE + "# %%\nclaim(SEED < 2, 'the seed is small')\n")
    assert lessons.main(["seeds", "01", "--seeds", "1", "2"]) == 1
    report = capsys.readouterr().out
    assert "seed 1: ok" in report
    assert "the seed is small" in report.partition("seed 2: FAILED")[2]


def test_boundary_settings_cover_bounds_and_choices(script):
    script.write_text(PREAMBLE + 'METRIC = "b"  # "a", "b", "c" or "d"\n')
    assert lessons.list_boundary_settings(script) == [
        {"SIZE": 2, "METRIC": "a"},
        {"SIZE": 9, "METRIC": "c"},
        {"SIZE": 2, "METRIC": "d"},
    ]


def test_settings_reports_crash_at_maximum_and_ignores_claims(script, capsys):
    cells = "# %%\nclaim(SIZE == 4, 'there are four')\n# %%\nsay(str(1 / (SIZE - 9)))\n"
    script.write_text(PREAMBLE + cells)
    assert lessons.main(["settings", "01"]) == 1
    report = capsys.readouterr().out
    assert "{'SIZE': 2}: ok" in report
    assert "ZeroDivisionError" in report.partition("{'SIZE': 9}: FAILED")[2]


def test_measure_lesson_excludes_solutions_claims_and_markup(script):
    prose = "# %% [markdown]\n# <div class='a b'>\n# - One [two](x.md) | 3\n# </div>\n"
    claims = "# %%\nclaim(True, 'it is true')\n"
    script.write_text(PREAMBLE + prose + claims + format_exercise() + "# %%\nx = 1\n")
    assert measure_lesson(lesson_format.read_lesson(script).cells) == LessonSize(
        word_count=3 + 6 + 1,
        visible_line_count=2 + 2 + 2 + 1,
        hidden_line_count=2 + 1,
        non_exercise_line_count=2 + 2 + 2 + 1,
    )


def test_seaborn_draws_without_warnings_after_setup(script):
    figures = """\
# %%
import pandas as pd, seaborn as sns
table = pd.DataFrame({"x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "g": list("aabb")})
sns.stripplot(table, x="x", y="g")
sns.relplot(table, x="x", y="y", col="g", height=3)
sns.clustermap(table[["x", "y"]], figsize=(4, 4));
"""
    script.write_text(PREAMBLE + figures)
    assert lessons.main(["build", "01"]) == 0
    notebook = nbformat.read(script.with_suffix(".ipynb"), 4)
    # Only a retina figure has the width that test_figures_fit_phone_width reads.
    assert notebook.cells[-1].outputs[0].metadata["image/png"]["width"] > 600


@pytest.mark.parametrize(
    ("code", "studies_directory", "is_cached", "is_skipped"),
    [
        ("ob.datasets.labour_onset()", "", False, True),
        ("ob.datasets.files('gut_families')", "", False, True),
        ("ob.datasets.files('gut_families')", "studies", False, False),
        ("ob.datasets.files('gut_families')", "", True, False),
        (
            "ob.datasets.alzheimers()  # not ob.datasets.labour_onset()",
            "",
            False,
            False,
        ),
    ],
)
def test_lesson_is_skipped_only_if_it_would_download(
    script, monkeypatch, code, studies_directory, is_cached, is_skipped
):
    monkeypatch.setenv("OMIBENCH_STUDIES_DIR", studies_directory)
    monkeypatch.setattr(datasets, "is_cache_complete", lambda: is_cached)
    script.write_text(f"# %%\n{code}\n")
    assert bool(lesson_format.get_skip_reason(script)) == is_skipped


def test_build_skips_lesson_that_would_download(script, monkeypatch, capsys):
    monkeypatch.delenv("OMIBENCH_STUDIES_DIR", raising=False)
    monkeypatch.setattr(datasets, "is_cache_complete", lambda: False)
    script.write_text("# %%\nob.datasets.labour_onset()\n")
    assert lessons.main(["build"]) == 0
    assert "OMIBENCH_STUDIES_DIR" in capsys.readouterr().out


# conftest.py


def test_nbval_fails_on_stale_solution_and_false_claim(example_script, tmp_path):
    source = example_script.read_text(encoding="utf-8")
    script = tmp_path / example_script.name
    script.write_text(source.replace("mean() > 0", "mean() < 0"), encoding="utf-8")
    notebook = nbformat.read(example_script.with_suffix(".ipynb"), 4)
    (folded,) = [cell for cell in notebook.cells if "solution" in cell.metadata]
    folded.metadata.solution[0].outputs[0].text = "a stale value"
    nbformat.write(notebook, script.with_suffix(".ipynb"))
    output = run_pytest(tmp_path, "--nbval", "--nbval-current-env")
    assert "a stale value" in output
    assert 'false: "Early wins on average"' in output
    assert "2 failed" in output


def test_allowed_skips_fails_other_skips(tmp_path):
    (tmp_path / "test_calls.py").write_text(
        "import pytest\n"
        "def test_allowed(): pytest.importorskip('absent_a')\n"
        "def test_unexpected(): pytest.importorskip('absent_b')\n"
        "@pytest.mark.xfail\n"
        "def test_expected_failure(): assert False\n"
    )
    (tmp_path / "test_module.py").write_text(
        "import pytest\npytest.importorskip('absent_c')\n"
    )
    options = ["--allowed-skips=absent_a", "--continue-on-collection-errors"]
    assert "1 failed, 1 skipped, 1 xfailed, 1 error" in run_pytest(tmp_path, *options)


# api_page.py


def test_plain_api_page_is_current():
    stored = api_page.PLAIN_PAGE.read_text(encoding="utf-8")
    assert stored == api_page.render_page(), "run `python book/_tools/api_page.py`"


def test_plain_api_page_matches_site_entries(site_dir):
    html = (site_dir / "book" / "api.html").read_text(encoding="utf-8")
    selector = "dl:is(.function, .class, .exception, .method, .property) > dt[id]"
    terms = BeautifulSoup(html, "html.parser").select(selector)
    expected = {term["id"].replace("omibench_lite", "ob") for term in terms}
    page = api_page.SOURCE_PAGE.read_text(encoding="utf-8")
    assert dict(api_page.find_entries(page)).keys() == expected


# site_lessons.py


def test_site_numbers_lessons_from_zero_and_links_core_path(tmp_path):
    time_suffixes = {"00_a": "Core path.", "01_b": "Core path.", "02_c": ""}
    time_suffixes["03_d"] = "Core path."
    for name, suffix in time_suffixes.items():
        text = f"# Title {name[-1]}\n\n**Time:** 5 minutes. {suffix}\n\n## Section"
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_markdown_cell(text)],
            metadata=lesson_format.NOTEBOOK_METADATA,
        )
        nbformat.write(notebook, tmp_path / f"{name}.ipynb")
    toctree = "\n".join(["```{toctree}", ":numbered: 1", *time_suffixes, "```"])
    (tmp_path / "index.md").write_text(f"# Index\n\n{toctree}\n")
    (tmp_path / "conf.py").write_text(
        f"import sys\nsys.path += [{str(ROOT)!r}, {str(TOOLS)!r}]\n"
        "extensions = ['myst_nb', 'site_lessons']\n"
        "html_theme = 'sphinx_book_theme'\n"
        "nb_execution_mode = 'off'\n"
    )
    command = [sys.executable, "-m", "sphinx", "-q", "-W", ".", "_build/html"]
    subprocess.run(command, cwd=tmp_path, check=True)

    def select_text(name, selector):
        html = (tmp_path / "_build/html" / f"{name}.html").read_text(encoding="utf-8")
        elements = BeautifulSoup(html, "html.parser").select(selector)
        return [" ".join(element.text.split()).rstrip("#") for element in elements]

    menu = ["0. Title a ★", "1. Title b ★", "2. Title c", "3. Title d ★"]
    assert select_text("02_c", ".bd-docs-nav a") == menu
    assert select_text("00_a", "article :is(h1, h2)") == ["0. Title a", "Section"]
    next_titles = {
        name: select_text(name, ".right-next .prev-next-title")
        for name in time_suffixes
    }
    assert next_titles == {
        "00_a": ["1. Title b"],
        "01_b": ["2. Title c", "3. Title d"],
        "02_c": ["3. Title d"],
        "03_d": [],
    }
    assert select_text("01_b", ".next-core-lesson[href='03_d.html']")


# site_downloads.py and site_links.py


@pytest.mark.parametrize(
    ("repository", "site_url", "requirement"),
    [
        (
            "Me/book",
            "https://me.github.io/book/",
            "github.com/Me/book/archive/HEAD.zip",
        ),
        ("me/me.github.io", "https://me.github.io/", "github.com/me/me.github.io/"),
        (None, "../", '"/path/to/the/course[lessons]"'),
    ],
)
def test_download_is_self_contained(example_script, repository, site_url, requirement):
    download = make_standalone_notebook(
        example_script.with_suffix(".ipynb"), repository
    )
    text = "\n".join(cell.source for cell in nbformat.reads(download, 4).cells)
    (install_line,) = re.findall(r"%pip install .*", text)
    assert requirement in install_line
    assert re.findall(r"\]\((.*?)\)", text) == [
        f"{site_url}book/glossary.html#standard-error",
        f"{site_url}book/running.html",
        f"{site_url}book/api.html#omibench_lite.benchmark",
    ]
    (diagram,) = re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', text)
    assert base64.b64decode(diagram).startswith(b"<svg")


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("https://github.com/owner/my.book.git", "owner/my.book"),
        ("https://github.com/owner/book/", "owner/book"),
        ("git@github.com:owner/book.git", "owner/book"),
        ("https://example.org/owner/book.git", None),
        ("../book", None),
    ],
)
def test_repository_is_read_from_remote(tmp_path, monkeypatch, remote, expected):
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    for command in (["init", "-q"], ["remote", "add", "origin", remote]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    assert find_github_repository(tmp_path) == expected
    monkeypatch.setenv("GITHUB_REPOSITORY", "other/name")
    assert find_github_repository(tmp_path) == "other/name"
