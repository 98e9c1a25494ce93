"""Build the lessons' notebooks, or rerun them with other seeds or settings."""

import argparse
import base64
import io
import os
import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import nbformat
import psutil
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from lesson_format import (
    STRICT_ENVIRONMENT,
    Role,
    find_lesson_scripts,
    get_skip_reason,
    is_in_solution,
    read_lesson,
    remove_claims,
    select_cells,
    strip_magic,
)
from lesson_size import measure_lesson
from nbclient import NotebookClient
from PIL import Image
from solutions import Cells, add_guards, find_figures, fold_solutions

from omibench_lite.course import parse_settings

type SettingValues = Mapping[str, str | float]

DEFAULT_SEEDS = (1, 2, 3, 4, 5)
MEMORY_POLL_SECONDS = 0.1
# The most that a palette PNG can hold. It has a third of the size of an RGB one.
PALETTE_COLOUR_COUNT = 256
ANSI_ESCAPE = re.compile(r"\x1b\[[\d;]*m")


@dataclass
class ResourceUsage:
    seconds: float = 0.0
    peak_megabytes: float = 0.0


@contextmanager
def measure_resources() -> Iterator[ResourceUsage]:
    """Record the elapsed time and the peak memory of all child processes."""
    usage = ResourceUsage()
    finished = threading.Event()

    def poll_memory() -> None:
        while not finished.wait(MEMORY_POLL_SECONDS):
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process().children(recursive=True)
                byte_count = sum(child.memory_info().rss for child in children)
                usage.peak_megabytes = max(usage.peak_megabytes, byte_count / 1e6)

    threading.Thread(target=poll_memory, daemon=True).start()
    start = time.perf_counter()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - start
        finished.set()


def execute_cells(cells: Cells, working_directory: Path) -> list[str]:
    """Execute `cells` in place, and describe each problem up to the first crash."""
    notebook = nbformat.v4.new_notebook()
    notebook.cells = add_guards(cells)
    # With no directories to search, the kernel "python3" is this interpreter.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        notebook,
        km=manager,
        allow_errors=True,
        coalesce_streams=True,
        record_timing=False,
        extra_arguments=["--log-level=ERROR"],
    )
    environment = os.environ | STRICT_ENVIRONMENT
    client.execute(cwd=working_directory, env=environment, cleanup_kc=True)
    return find_problems(notebook.cells)


def describe_cell(cell: nbformat.NotebookNode) -> str:
    first_line = strip_magic(cell.source).splitlines()[0]
    return f"cell `{first_line}`"


def find_problems(cells: Cells) -> list[str]:
    problems = []
    for cell in cells:
        for output in cell.get("outputs", []):
            location = f"  {describe_cell(cell)}"
            if output.get("name") == "stderr":
                problems.append(f"{location} wrote to stderr: {output.text.strip()}")
            elif output.get("ename") == AssertionError.__name__:
                problems.append(f"{location}: {output.evalue}")
            elif output.output_type == "error":
                traceback = ANSI_ESCAPE.sub("", "\n".join(output.traceback))
                return [*problems, f"{location} crashed:\n{traceback}"]
            elif "guard" in cell.metadata:
                problems.append(f"{location} holds claims, and must display nothing")
    return problems


def report_problems(label: str, problems: list[str]) -> bool:
    """Print the result of a run, and return whether it passed."""
    print(f"{label}: {'FAILED' if problems else 'ok'}", *problems, sep="\n", flush=True)
    return not problems


def compress_figures(cells: Cells) -> None:
    for figure in find_figures(cells):
        image = Image.open(io.BytesIO(base64.b64decode(figure["image/png"])))
        background = Image.new("RGBA", image.size, "white")
        opaque = Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")
        quantized = opaque.quantize(PALETTE_COLOUR_COUNT, Image.Quantize.MAXCOVERAGE)
        buffer = io.BytesIO()
        quantized.save(buffer, "PNG", optimize=True)
        figure["image/png"] = base64.b64encode(buffer.getvalue()).decode()


def write_preview(cells: Cells, name: str, output_directory: Path) -> None:
    """Save the figures as PNG files, and all other outputs as one text file."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for number, figure in enumerate(find_figures(cells), start=1):
        png = base64.b64decode(figure["image/png"])
        (output_directory / f"{name}_{number}.png").write_bytes(png)
    sections = []
    for cell in cells:
        for output in cell.get("outputs", []):
            data = output.get("data", {"text/plain": output.get("text", "")})
            text = data.get("text/markdown", data.get("text/plain"))
            sections.append(f"{describe_cell(cell)}\n{text}\n")
    (output_directory / f"{name}.txt").write_text("\n".join(sections), encoding="utf-8")


def build_lesson(script: Path, preview_directory: Path | None = None) -> bool:
    """Execute a script, and write its notebook unless there is a problem."""
    notebook = read_lesson(script)
    with measure_resources() as usage:
        problems = execute_cells(notebook.cells, script.parent)
    cells = remove_claims(notebook.cells)
    compress_figures(cells)
    if preview_directory:
        write_preview(cells, script.stem, preview_directory)
    if not report_problems(script.stem, problems):
        return False
    notebook.cells = fold_solutions(cells)
    path = script.with_suffix(".ipynb")
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
    print(f"  {measure_lesson(cells)}")
    print(
        f"  {usage.seconds:.0f} s, {usage.peak_megabytes:.0f} MB at peak, "
        f"{len(find_figures(cells))} figures, {path.stat().st_size / 1e3:.0f} kB"
    )
    return True


def override_settings(cells: Cells, values: SettingValues) -> None:
    settings_cells = select_cells(cells, Role.SETTINGS)
    if len(settings_cells) != 1:
        raise ValueError(
            f"A lesson must have one `# Settings` cell; got {len(settings_cells)}."
        )
    for name, value in values.items():
        settings_cells[0].source += f"\n{name} = {value!r}"


def check_seeds(script: Path, seeds: Sequence[int]) -> bool:
    """Execute a lesson, with its claims and solutions, once for each seed."""
    results = []
    for seed in seeds:
        cells = read_lesson(script).cells
        override_settings(cells, {"SEED": seed})
        problems = execute_cells(cells, script.parent)
        results.append(report_problems(f"{script.stem}, seed {seed}", problems))
    return all(results)


def list_boundary_settings(script: Path) -> list[SettingValues]:
    """List runs that cover each minimum (first), maximum and non-default choice."""
    alternatives = {
        setting.name: [value for value in setting.allowed if value != setting.default]
        if isinstance(setting.default, str)
        else setting.allowed
        for cell in select_cells(read_lesson(script).cells, Role.SETTINGS)
        for setting in parse_settings(cell.source)
        if setting.name != "SEED"
    }
    run_count = max(map(len, alternatives.values()), default=0)
    return [
        {name: values[index % len(values)] for name, values in alternatives.items()}
        for index in range(run_count)
    ]


def read_reader_cells(script: Path, values: SettingValues) -> Cells:
    """Read the cells that a reader runs, with `values` in the settings cell."""
    cells = remove_claims(read_lesson(script).cells)
    override_settings(cells, values)
    return [cell for cell in cells if not is_in_solution(cell)]


def check_settings(script: Path, preview_directory: Path | None = None) -> bool:
    """Execute a reader's cells at the boundaries of the declared settings."""
    results = []
    for number, values in enumerate(list_boundary_settings(script), start=1):
        cells = read_reader_cells(script, values)
        problems = execute_cells(cells, script.parent)
        if preview_directory:
            write_preview(cells, f"{script.stem}_settings{number}", preview_directory)
        results.append(report_problems(f"{script.stem}, {values}", problems))
    return all(results)


def find_lesson(name: str) -> Path:
    """Find a lesson's script by its path, its name or a prefix of its name."""
    scripts = find_lesson_scripts()
    matches = [script for script in scripts if script.name.startswith(Path(name).stem)]
    if len(matches) != 1:
        names = ", ".join(script.stem for script in scripts)
        raise argparse.ArgumentTypeError(f"{name!r} must match one of: {names}")
    return matches[0]


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    build = commands.add_parser("build", help="run lessons and store their outputs")
    build.set_defaults(run=build_lesson)
    seeds = commands.add_parser("seeds", help="check the claims under other seeds")
    seeds.add_argument("--seeds", type=int, nargs="+", default=DEFAULT_SEEDS)
    seeds.set_defaults(run=check_seeds)
    settings = commands.add_parser("settings", help="run at the settings' boundaries")
    settings.set_defaults(run=check_settings)
    for command in (build, settings):
        command.add_argument(
            "--preview",
            dest="preview_directory",
            type=Path,
            help="directory for the figures and text outputs",
        )
    for command in (build, seeds, settings):
        command.add_argument("lessons", type=find_lesson, nargs="*", help="such as 03")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(create_parser().parse_args(argv))
    run_command = options.pop("run")
    results = []
    for script in options.pop("lessons") or find_lesson_scripts():
        skip_reason = get_skip_reason(script)
        if skip_reason:
            print(f"{script.stem}: skipped, {skip_reason}")
            continue
        try:
            results.append(run_command(script, **options))
        except ValueError as error:  # a malformed script
            results.append(report_problems(script.stem, [f"  {error}"]))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
