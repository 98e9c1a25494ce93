"""Shared fixtures, the policy on skipped tests, and how nbval runs the lessons."""

import os
import re
import shutil
import subprocess
import sysconfig
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import matplotlib
import nbformat
import pytest
from lesson_format import STRICT_ENVIRONMENT, get_skip_reason, read_lesson
from solutions import add_guards, unfold_solutions

ROOT = Path(__file__).resolve().parents[1]
CHROMIUM_NAMES = ["chromium", "chromium-browser", "google-chrome"]
# A test that uses one of these fixtures gets the marker `browser`.
BROWSER_FIXTURES = {"chromium", "site_dir"}
PAGE_TIMEOUT_MS = 20_000

matplotlib.use("Agg")


def pytest_addoption(parser):
    parser.addoption(
        "--allowed-skips",
        metavar="REGEX",
        help="fail each skipped test whose reason does not match REGEX",
    )


def fail_unexpected_skip(report, config):
    pattern = config.getoption("--allowed-skips")
    if pattern is not None and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if not re.search(pattern, reason):
            report.outcome = "failed"
            report.longrepr = f"{reason}\nThis skip is not in --allowed-skips={pattern}"
    return report


def read_notebook_for_nbval(path, as_version):
    """Combine a script's claims and solutions with its notebook's stored outputs."""
    stored_cells = unfold_solutions(nbformat.read(path, as_version).cells)
    stored_outputs = {cell.id: cell.get("outputs", []) for cell in stored_cells}
    notebook = read_lesson(Path(path).with_suffix(".py"))
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = stored_outputs.get(cell.id, [])
            cell.execution_count = 1  # nbval compares only cells that have one
    notebook.cells = add_guards(notebook.cells)
    return notebook


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    if collector.path.suffix == ".ipynb":
        reader = SimpleNamespace(read=read_notebook_for_nbval)
        with mock.patch("nbval.plugin.nbformat", reader):
            report = yield
    else:
        report = yield
    return fail_unexpected_skip(report, collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return fail_unexpected_skip(report, item.config)


def pytest_itemcollected(item):
    if BROWSER_FIXTURES.intersection(getattr(item, "fixturenames", ())):
        item.add_marker("browser")
    skip_reason = get_skip_reason(item.path) if item.path.suffix == ".ipynb" else None
    if skip_reason:
        item.add_marker(pytest.mark.skip(reason=skip_reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """Start each lesson's kernel in strict mode."""
    if item.path.suffix != ".ipynb":
        return (yield)
    with mock.patch.dict(os.environ, STRICT_ENVIRONMENT):
        return (yield)


@pytest.fixture(scope="session")
def studies_dir():
    """The directory that holds a subdirectory for each real study."""
    directory = os.environ.get("OMIBENCH_STUDIES_DIR")
    if not directory:
        pytest.skip("OMIBENCH_STUDIES_DIR is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def example_script(tmp_path_factory):
    """The lesson in book/contributing.md, built in a copy of the book."""
    import lessons  # its dependencies are absent from scikit-survival's environment

    root = tmp_path_factory.mktemp("example")
    shutil.copytree(ROOT / "book", root / "book")
    manual = (ROOT / "book" / "contributing.md").read_text(encoding="utf-8")
    script = root / "notebooks" / "03_example.py"
    script.parent.mkdir()
    source = re.search(r"```python\n(# %%.*?)```", manual, re.DOTALL)[1]
    script.write_text(source, encoding="utf-8")
    assert lessons.build_lesson(script)
    return script


@pytest.fixture(scope="session")
def site_dir(tmp_path_factory):
    """The built site: the directory in OMIBENCH_SITE_DIR, or else a new build."""
    directory = os.environ.get("OMIBENCH_SITE_DIR")
    if directory:
        return Path(directory).resolve()
    output_directory = tmp_path_factory.mktemp("site")
    executable = Path(sysconfig.get_path("scripts")) / "jupyter-book"
    options = ["-W", "-n", "--keep-going", "--path-output", output_directory]
    subprocess.run([executable, "build", ROOT, *options], check=True)
    return output_directory / "_build" / "html"


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def site(chromium, site_dir):
    """The site's URL, ending in a slash. As on GitHub Pages, it has a path prefix."""
    handler = partial(QuietHandler, directory=site_dir.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{site_dir.name}/"
        server.shutdown()


@pytest.fixture(scope="session")
def chromium():
    """The path of the Chromium executable."""
    names = filter(None, [os.environ.get("OMIBENCH_CHROMIUM"), *CHROMIUM_NAMES])
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not on PATH, and OMIBENCH_CHROMIUM does not name it")
    return path


# Playwright holds an event loop while it runs, so it must not outlive its module.
@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, site):
    """A desktop-sized tab.

    The test fails on a script error, a missing file or a request to another host.
    Such a request is blocked before it leaves the browser.
    """
    errors = []

    def block_request(route):
        errors.append(f"request outside the site: {route.request.url}")
        route.abort()

    def record_http_error(response):
        if response.status >= 400:
            errors.append(f"{response.status}: {response.url}")

    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(PAGE_TIMEOUT_MS)
        context.route(lambda url: not url.startswith(site), block_request)
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(f"script error: {error}"))
        tab.on("response", record_http_error)
        yield tab
    assert errors == []
