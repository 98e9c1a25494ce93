"""The example lesson of contributing.md in JupyterLab, in a clone and as a download."""

import json
import os
import secrets
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect
from site_downloads import make_standalone_notebook

OFFLINE_OPTIONS = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.1

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def server(example_script, tmp_path_factory):
    """JupyterLab's URL and token. Its own files go in a temporary directory."""
    home = tmp_path_factory.mktemp("jupyter")
    environment = os.environ | {"JUPYTER_TOKEN": secrets.token_hex()}
    for name in ("CONFIG", "DATA", "RUNTIME"):
        environment[f"JUPYTER_{name}_DIR"] = str(home)
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--expose-app-in-browser", *OFFLINE_OPTIONS]
    command = [sys.executable, "-m", "jupyterlab", *options]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with subprocess.Popen(
        command, cwd=example_script.parents[1], env=environment
    ) as process:
        try:
            while not list(home.glob("jpserver-*-open.html")):
                assert process.poll() is None, "JupyterLab exited"
                assert time.monotonic() < deadline, "JupyterLab did not start"
                time.sleep(POLL_SECONDS)
            yield json.loads(next(home.glob("jpserver-*.json")).read_text())
        finally:
            process.terminate()


@pytest.fixture
def notebook(example_script):
    return nbformat.read(example_script.with_suffix(".ipynb"), 4)


@pytest.fixture
def open_notebook(browser, server, example_script):
    def open_notebook(notebook, path):
        nbformat.write(notebook, example_script.parents[1] / path)
        page.goto(f"{server['url']}lab/tree/{path}?reset&token={server['token']}")
        expect(page.locator(".jp-Notebook h1")).to_be_visible()
        return page

    # JupyterLab renders only the cells in the viewport, so it must be tall.
    with browser.new_page(viewport={"width": 1200, "height": 3000}) as page:
        page.route(lambda url: not url.startswith(server["url"]), lambda r: r.abort())
        yield open_notebook


def edit_visible_cells(notebook, old, new):
    for cell in notebook.cells:
        if not cell.source.startswith("%%"):
            cell.source = cell.source.replace(old, new)


def run_all_cells(page):
    page.evaluate("""async () => {
      const { sessionContext } = jupyterapp.shell.currentWidget;
      await sessionContext.ready;
      await sessionContext.session.kernel.info;
      await jupyterapp.commands.execute("notebook:run-all-cells");
    }""")


def check_diagram(page):
    diagram = page.locator(".jp-MarkdownCell img").first
    expect(diagram).not_to_have_js_property("naturalWidth", 0)


def test_run_all_shows_settings_notice_and_no_answer(open_notebook, notebook):
    edit_visible_cells(notebook, "answer = None", "answer = 7")
    edit_visible_cells(notebook, "REPLICATES = 100", "REPLICATES = 40")
    notebook.cells.append(nbformat.v4.new_code_cell("print('Still', answer)"))
    page = open_notebook(notebook, "notebooks/changed.ipynb")
    run_all_cells(page)

    lesson = page.locator(".jp-Notebook")
    expect(lesson).to_contain_text("Still 7")
    expect(lesson.locator(".alert")).to_contain_text("REPLICATES from 100 to 40")
    text = lesson.inner_text()
    assert "Not yet. Divide" in text
    assert "Contains the answer" in text
    for hidden_text in ["Correct", "Traceback", "partly cancel", "ddof", "claim"]:
        assert hidden_text not in text

    solution = page.locator("details", has_text="Solution")
    solution.locator("summary").click()
    for selector in ("pre:has-text('ddof')", "p:has-text('partly cancel')"):
        expect(solution.locator(selector)).to_be_visible()


def test_invalid_setting_stops_run_all_with_one_line(open_notebook, notebook):
    edit_visible_cells(notebook, "REPLICATES = 100", "REPLICATES = -1")
    page = open_notebook(notebook, "notebooks/invalid.ipynb")
    run_all_cells(page)
    outputs = page.locator(".jp-OutputArea-output")
    expect(outputs).to_have_count(1)
    (line,) = outputs.inner_text().strip().splitlines()
    assert "REPLICATES" in line
    assert "got -1" in line


@pytest.mark.parametrize("title", ["Standard error", "ob.benchmark"])
def test_link_opens_reference_at_entry(open_notebook, notebook, title):
    page = open_notebook(notebook, "notebooks/linked.ipynb")
    check_diagram(page)
    page.set_viewport_size({"width": 1200, "height": 1000})
    page.get_by_role("link", name=title).click()
    entry = page.locator(".jp-MarkdownViewer h2", has_text=title).first
    expect(entry).to_be_in_viewport()


def test_download_shows_diagram_and_install_line(open_notebook, example_script):
    text = make_standalone_notebook(example_script.with_suffix(".ipynb"), "owner/name")
    page = open_notebook(nbformat.reads(text, 4), "downloaded.ipynb")
    check_diagram(page)
    expect(page.locator(".jp-Notebook .alert pre")).to_contain_text("%pip install")
