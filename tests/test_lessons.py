"""The conventions of book/contributing.md, checked on the stored notebooks.

nbval checks that the stored outputs are current, and test_conventions.py that
these tests fail on a lesson that violates the conventions.
"""

import ast
import builtins
import io
import json
import re
import symtable
import tokenize

import nbformat
import pytest
import yaml
from lesson_format import (
    CORE_PATH_LINE,
    NOTEBOOKS,
    TIME_LINE,
    Role,
    find_calls,
    find_headings,
    find_lesson_scripts,
    get_lesson_number,
    group_exercises,
    is_in_solution,
    join_prose,
    read_lesson,
    remove_claims,
    select_cells,
    strip_magic,
)
from lesson_size import count_words, measure_lesson
from solutions import find_figures, fold_solutions, split_solutions, unfold_solutions

from omibench_lite.course import parse_settings

MACHINE_PATH = re.compile(r"/(home|Users|root|tmp|work|usr|var)/|site-packages|C:\\\\")
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)")
QUICK_START = 0
OWN_STUDY = 22
MAX_HIDDEN_PROPORTION = 0.25
MAX_CORE_PATH_MINUTES = 240
MAX_QUICK_START_MINUTES = 20
MAX_OWN_STUDY_CODE_LINES = 60
MIN_EXERCISE_COUNT = 2
MIN_CONCEPT_QUESTION_COUNT = 2
MIN_EXPLANATION_WORDS = 10
MIN_QUOTE_WORDS = 3
# The site cuts off longer lines.
MAX_CODE_LINE_LENGTH = 76
# At this width in pixels, the labels of `setup` are about 10 px high on a phone.
MAX_FIGURE_WIDTH = 660

each_full_lesson = pytest.mark.parametrize(
    "script",
    [path for path in find_lesson_scripts() if get_lesson_number(path) != QUICK_START],
    ids=lambda path: path.stem,
)


@pytest.fixture(params=find_lesson_scripts(), ids=lambda path: path.stem)
def script(request):
    return request.param


@pytest.fixture
def cells(script):
    return read_unfolded_cells(script)


def read_stored_cells(script):
    return nbformat.read(script.with_suffix(".ipynb"), as_version=4).cells


def read_unfolded_cells(script):
    return unfold_solutions(read_stored_cells(script))


def get_script(number):
    scripts = [s for s in find_lesson_scripts() if get_lesson_number(s) == number]
    assert scripts, f"there is no lesson {number}"
    return scripts[0]


def read_minutes(script):
    return int(TIME_LINE.search(script.read_text(encoding="utf-8"))[1])


def select_code(cells):
    return [cell for cell in cells if cell.cell_type == "code"]


def get_single_cell(cells, role, owner):
    matches = select_cells(cells, role)
    assert len(matches) == 1, f"{owner} needs exactly one {role.name} cell"
    return matches[0]


def join_page_text(cells):
    """Join the prose and the Markdown that `say` displayed."""
    outputs = [output for cell in select_code(cells) for output in cell.outputs]
    displayed = [output.get("data", {}).get("text/markdown", "") for output in outputs]
    return "\n\n".join([join_prose(cells), *displayed])


def normalize_words(markdown):
    return " ".join(re.findall(r"[^\W_]+", LOCAL_LINK.sub("", markdown).lower()))


def find_comments(cells):
    return [
        token.string.lstrip("# ")
        for cell in cells
        for token in tokenize.generate_tokens(io.StringIO(cell.source).readline)
        if token.type == tokenize.COMMENT
    ]


def parse_statements(cells):
    sources = [strip_magic(cell.source) for cell in select_code(cells)]
    return ast.parse("\n".join(sources)).body


def find_assignments(cell):
    return {
        name.id: node.value
        for node in parse_statements([cell])
        if isinstance(node, ast.Assign)
        for name in ast.walk(node.targets[0])
        if isinstance(name, ast.Name)
    }


def find_defined_globals(source):
    module = symtable.symtable(strip_magic(source), "cell", "exec")
    return {symbol.get_name() for symbol in module.get_symbols() if symbol.is_local()}


def find_used_globals(source):
    names = set()
    tables = [symtable.symtable(strip_magic(source), "cell", "exec")]
    for table in tables:
        tables += table.get_children()
        symbols = [symbol for symbol in table.get_symbols() if symbol.is_referenced()]
        names |= {symbol.get_name() for symbol in symbols if symbol.is_global()}
    return names


def is_python(text):
    try:
        return bool(ast.parse(text).body)
    except SyntaxError:
        return False


# The course


def test_toc_lists_every_lesson_in_order():
    toc = yaml.safe_load((NOTEBOOKS.parent / "_toc.yml").read_text(encoding="utf-8"))
    files = [chapter["file"] for part in toc["parts"] for chapter in part["chapters"]]
    listed = [file for file in files if file.startswith("notebooks/")]
    assert listed == [f"notebooks/{path.stem}.ipynb" for path in find_lesson_scripts()]


@pytest.mark.parametrize(
    ("numbers", "max_word_count"),
    [
        pytest.param([QUICK_START], 1_300, id="quick_start"),
        pytest.param([OWN_STUDY], 1_500, id="own_study"),
        pytest.param(range(10), 16_000, id="lessons_0_to_9"),
        pytest.param(range(len(find_lesson_scripts())), 40_000, id="all"),
    ],
)
def test_prose_is_within_word_budget(numbers, max_word_count):
    word_counts = {
        number: measure_lesson(read_unfolded_cells(get_script(number))).word_count
        for number in numbers
    }
    assert sum(word_counts.values()) <= max_word_count, word_counts


def test_core_path_is_within_time_budget():
    minutes = {
        script.stem: read_minutes(script)
        for script in find_lesson_scripts()
        if CORE_PATH_LINE.search(script.read_text(encoding="utf-8"))
    }
    assert 0 < sum(minutes.values()) <= MAX_CORE_PATH_MINUTES, minutes


def test_quick_start_is_within_time_budget():
    assert read_minutes(get_script(QUICK_START)) <= MAX_QUICK_START_MINUTES


def test_own_study_is_within_code_budget():
    size = measure_lesson(read_unfolded_cells(get_script(OWN_STUDY)))
    assert size.non_exercise_line_count <= MAX_OWN_STUDY_CODE_LINES


def test_welcome_page_matches_time_line(script):
    index = (NOTEBOOKS.parent / "book" / "index.md").read_text(encoding="utf-8")
    rows = re.findall(rf"^\|.*/{script.stem}\.ipynb.*", index, re.MULTILINE)
    assert len(rows) == 1, "give the lesson one row in book/index.md"
    time_line = TIME_LINE.search(script.read_text(encoding="utf-8"))[0]
    assert re.findall(r"\d+", rows[0].split("|")[-2]) == re.findall(r"\d+", time_line)
    assert ("★" in rows[0]) == bool(CORE_PATH_LINE.search(time_line))


# The stored notebook


def test_notebook_matches_script(script, cells):
    def list_inputs(cells):
        return [(cell.id, cell.cell_type, cell.source, cell.metadata) for cell in cells]

    expected = list_inputs(remove_claims(read_lesson(script).cells))
    assert list_inputs(cells) == expected, "build the lesson again"
    assert fold_solutions(cells) == read_stored_cells(script), "build the lesson again"


def test_outputs_have_no_errors_warnings_or_machine_paths(cells):
    for cell in select_code(cells):
        for output in cell.outputs:
            assert output.output_type != "error"
            assert output.get("name") != "stderr"
            output.get("data", {}).pop("image/png", None)
            text = json.dumps(output)
            assert not MACHINE_PATH.search(text), f"prints a path:\n{cell.source}"
            assert not re.search(r"\d\.\d{10}", text), f"round this:\n{cell.source}"


def test_code_lines_fit_page_width(cells):
    lines = [line for cell in select_code(cells) for line in cell.source.splitlines()]
    assert [line for line in lines if len(line) > MAX_CODE_LINE_LENGTH] == []


def test_figures_have_alt_text_and_captions(cells):
    for cell in select_code(cells):
        figure_count = len(find_figures([cell]))
        options = cell.metadata.get("mystnb", {})
        has_caption = "figure" in options
        if figure_count:
            assert options.get("image", {}).get("alt"), f"no alt:\n{cell.source}"
            assert has_caption or is_in_solution(cell), f"no caption:\n{cell.source}"
        if has_caption:
            assert figure_count == len(cell.outputs) == 1, (
                f"a cell with a caption must display one figure only:\n{cell.source}"
            )


def test_figures_fit_phone_width(cells):
    for cell in select_code(cells):
        theme_calls = find_calls(cell.source, r"sns\.set(_theme|_context)?")
        assert not theme_calls, f"this overrides setup():\n{cell.source}"
        for output in cell.outputs:
            width = output.get("metadata", {}).get("image/png", {}).get("width", 0)
            assert width <= MAX_FIGURE_WIDTH, (
                f"{width / 100} inches with its labels; keep to 6.4:\n{cell.source}"
            )


# Settings, claims and code


def test_settings_include_seed_and_are_used(cells):
    settings_cell = get_single_cell(cells, Role.SETTINGS, "a lesson")
    defaults = {s.name: s.default for s in parse_settings(settings_cell.source)}
    assert defaults.get("SEED") == 0, "the settings must include `SEED = 0`"
    used = set().union(*(find_used_globals(cell.source) for cell in select_code(cells)))
    assert defaults.keys() <= used, f"unused settings: {defaults.keys() - used}"


def test_notebook_has_no_claims(cells):
    for cell in select_code(cells):
        source = cell.source
        assert "claim" not in find_used_globals(source) | find_defined_globals(
            source
        ), f"put claims in a cell of their own, and do not import `claim`:\n{source}"


def test_claims_quote_page_text(script, cells):
    main_text = join_page_text([cell for cell in cells if not is_in_solution(cell)])
    claim_count = 0
    for in_solution, group in split_solutions(read_lesson(script).cells):
        ids = {cell.id for cell in group} if in_solution else set()
        solution_text = join_page_text([cell for cell in cells if cell.id in ids])
        text = normalize_words(f"{main_text}\n{solution_text}")
        source = "\n".join(cell.source for cell in select_cells(group, Role.CLAIM))
        for call in find_calls(source, "claim"):
            claim_count += 1
            quote = getattr(call.args[-1], "value", None)
            assert isinstance(quote, str), f"quote a plain string: {ast.unparse(call)}"
            assert count_words(quote) >= MIN_QUOTE_WORDS, f"{quote!r} is too short"
            assert f" {normalize_words(quote)} " in f" {text} ", (
                f"{quote!r} is not on the page; a claim on a solution goes inside it"
            )
    assert claim_count, "support the text with at least one claim"


def test_hidden_code_is_within_budget(cells):
    size = measure_lesson(cells)
    assert size.hidden_proportion <= MAX_HIDDEN_PROPORTION, str(size)


def test_cells_removed_from_site_have_no_output(cells):
    for cell in select_code(cells):
        if "remove-cell" in cell.metadata.get("tags", []):
            assert not cell.outputs, f"the site would not show this:\n{cell.source}"


def test_function_names_have_two_or_more_words(cells):
    functions = [n for n in parse_statements(cells) if isinstance(n, ast.FunctionDef)]
    names = [node.name for node in functions if "_" not in node.name.strip("_")]
    assert not names, f"name these functions with a verb and a noun: {names}"


def test_visible_functions_read_no_global_variables(cells):
    statements = parse_statements(select_cells(cells, Role.CODE, Role.ANSWER))
    definitions = ast.FunctionDef | ast.ClassDef
    allowed = set(dir(builtins))
    for node in statements:
        if isinstance(node, definitions | ast.Import | ast.ImportFrom):
            allowed |= find_defined_globals(ast.unparse(node))
    for node in statements:
        if isinstance(node, definitions):
            variables = sorted(find_used_globals(ast.unparse(node)) - allowed)
            assert not variables, f"{node.name} reads {variables}; pass them in"


# The text


def test_lesson_has_title_time_line_and_setup(cells):
    text = join_prose(cells)
    assert text.startswith("# ")
    assert len(TIME_LINE.findall(text)) == 1, "write one line `**Time:** N minutes`"
    first_cell = select_code(cells)[0]
    assert find_calls(first_cell.source, "setup"), "call setup() in the first code cell"


@each_full_lesson
def test_lesson_has_objectives(cells):
    assert "Objectives" in find_headings(join_prose(cells))


@each_full_lesson
def test_lesson_has_enough_exercises_and_concept_questions(cells):
    questions = join_prose(cells).partition("## Concept questions")[2]
    assert questions.count("<details>") >= MIN_CONCEPT_QUESTION_COUNT
    assert len(group_exercises(cells)) >= MIN_EXERCISE_COUNT


def test_markdown_renders_in_jupyterlab(cells):
    text = join_prose(cells)
    assert not re.search(r"(```|:::)\{|\{[a-z:]+\}`", text), "JupyterLab has no MyST"
    message = "Markdown inside <details> or <div> needs a blank line on each side"
    assert text.count("<details>") == text.count("</summary>\n\n"), message
    assert text.count("<details>") == text.count("\n\n</details>"), message
    assert text.count("<div") == len(re.findall(r"<div[^>]*>\n\n", text)), message
    assert text.count("<div") == text.count("\n\n</div>"), message
    assert "![]" not in text, "a diagram needs alternative text"


def test_links_resolve_in_jupyterlab(script, cells):
    for file, anchor in LOCAL_LINK.findall(join_page_text(cells)):
        target = script.parent / file if file else script.with_suffix(".ipynb")
        assert target.exists(), f"{file} does not exist"
        if not anchor:
            continue
        if target.suffix == ".md":
            text = target.read_text(encoding="utf-8")
        else:
            text = join_prose(read_stored_cells(target))
        anchors = [title.replace(" ", "-") for title in find_headings(text)]
        assert anchor in anchors, f"{target.name} has no #{anchor}, only {anchors}"


def test_lesson_links_to_glossary_and_api(cells):
    for prefix in ("glossary.md#", "api.md#ob."):
        assert f"/{prefix}" in join_prose(cells), f"add a link to ../book/{prefix}…"


# Exercises and solutions


def test_exercises_are_numbered_in_order(script, cells):
    numbers = list(group_exercises(cells))
    lesson = get_lesson_number(script)
    expected = [f"{lesson}.{index + 1}" for index in range(len(numbers))]
    assert numbers == expected, "renumber the exercises"


def test_exercises_start_unanswered(cells):
    for number, exercise in group_exercises(cells).items():
        name = f"exercise_{number.partition('.')[2]}"
        checker = get_single_cell(exercise, Role.CHECKER, number)
        answer = get_single_cell(exercise, Role.ANSWER, number)
        assert name in find_assignments(checker), f"{number}: name the Exercise {name}"
        assert f"{name}.check(answer)" in answer.source, f"{number}: check `answer`"
        printed = "".join(output.get("text", "") for output in answer.outputs)
        assert "Not answered yet" in printed, f"{number}: start from `answer = None`"
        (call,) = find_calls(checker.source, "Exercise")
        options = {option.arg: ast.unparse(option.value) for option in call.keywords}
        assert options.get("wrong", "[]") != "[]", f"{number}: list a wrong answer"


def test_exercises_do_not_reveal_answers(cells):
    for number, exercise in group_exercises(cells).items():
        question = [cell for cell in exercise if not is_in_solution(cell)]
        comments = find_comments(select_cells(question, Role.CODE, Role.ANSWER))
        assert not any(map(is_python, comments)), f"{number}: a comment contains code"
        text = "\n".join([join_prose(question), *comments]).replace('"', "'")
        for cell in filter(is_in_solution, select_code(exercise)):
            value = find_assignments(cell).get("answer")
            if isinstance(value, ast.Call | ast.Attribute | ast.Subscript | ast.BinOp):
                assert ast.unparse(value) not in text, f"{number}: reveals the answer"


def test_solutions_display_and_explain_value(cells):
    for number, exercise in group_exercises(cells).items():
        solution = [cell for cell in exercise if is_in_solution(cell)]
        assert solution, f"{number}: add a cell that starts with `# Solution`"
        assert not select_cells(solution, Role.ANSWER), f"{number}: remove .check()"
        has_output = any(cell.outputs for cell in select_code(solution))
        assert has_output, f"{number}: display the value"
        assert count_words(join_page_text(solution)) >= MIN_EXPLANATION_WORDS, (
            f"{number}: explain the solution in a Markdown cell after its code"
        )
        comments = find_comments(select_cells(solution, Role.CODE))[1:]
        assert not comments, f"{number}: move to Markdown: {comments}"


def test_exercises_are_independent(cells):
    """A reader may paste a solution, so its variables count too."""
    inputs = {}
    outputs = {}
    for number, exercise in group_exercises(cells).items():
        inputs[number] = set()
        outputs[number] = set()
        for cell in select_code(exercise):
            outputs[number] |= find_defined_globals(cell.source)
            inputs[number] |= find_used_globals(cell.source) - outputs[number]
    for writer, defined in outputs.items():
        for reader, used in inputs.items():
            assert reader == writer or not defined & used, (
                f"{writer} sets {sorted(defined & used)}, which {reader} reads: "
                "use a new name, or define it before the exercises"
            )
