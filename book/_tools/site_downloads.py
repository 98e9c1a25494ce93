"""Sphinx extension: make the lessons that readers download work outside the clone."""

import base64
import json
import re
from html import escape
from pathlib import Path

import nbformat
from docutils.nodes import make_id
from lesson_format import Role, get_role
from nbformat.v4 import new_markdown_cell
from site_links import find_github_repository
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

DIAGRAM = re.compile(r"!\[(?P<alt>[^\]]*)\]\((?P<path>\.\./[^)\s]+\.svg)\)")
LOCAL_LINK = re.compile(
    r"\]\((?P<page>[\w./-]+)\.(?:ipynb|md)(?:#(?P<anchor>[^)\s]+))?\)"
)
INSTALL_NOTE_TEMPLATE = """\
<div class="alert alert-info">

**Before the first run,** install the course's package (for Python 3.14 or newer).
Run this line once in a new cell{path_instruction}, then restart the kernel.

```text
%pip install "{requirement}"
```

</div>"""


def format_install_note(repository: str | None) -> str:
    """Return the Markdown that tells a reader how to install the package."""
    if repository is None:
        return INSTALL_NOTE_TEMPLATE.format(
            requirement="/path/to/the/course[lessons]",
            path_instruction=", with the path of your copy of the course",
        )
    archive_url = f"https://github.com/{repository}/archive/HEAD.zip"
    return INSTALL_NOTE_TEMPLATE.format(
        requirement=f"omibench-lite[lessons] @ {archive_url}", path_instruction=""
    )


def get_site_url(repository: str | None) -> str:
    """Return the GitHub Pages URL, or `../`, which course.js resolves on download."""
    if repository is None:
        return "../"
    owner, name = repository.split("/")
    host = f"{owner.lower()}.github.io"
    return f"https://{host}/" if name.lower() == host else f"https://{host}/{name}/"


def embed_diagrams(markdown: str, lesson_directory: Path) -> str:
    """Replace each link to an SVG diagram with an image that has a data URL."""

    def format_image(match: re.Match[str]) -> str:
        encoded = base64.b64encode((lesson_directory / match["path"]).read_bytes())
        data_url = f"data:image/svg+xml;base64,{encoded.decode()}"
        return f'<img alt="{escape(match["alt"])}" src="{data_url}">'

    return DIAGRAM.sub(format_image, markdown)


def format_fragment(anchor: str | None) -> str:
    """Return the site's URL fragment for a JupyterLab anchor."""
    if anchor is None:
        return ""
    if anchor.startswith("ob."):
        return f"#omibench_lite.{anchor.removeprefix('ob.')}"
    return f"#{make_id(anchor)}"


def rewrite_local_links(markdown: str, lesson_directory: Path, site_url: str) -> str:
    """Point each link to a lesson or a Markdown page at its page under `site_url`."""

    def format_link(match: re.Match[str]) -> str:
        page = match["page"].replace("_static/", "")
        if page.startswith("../"):
            page = page.removeprefix("../")
        else:
            page = f"{lesson_directory.name}/{page}"
        return f"]({site_url}{page}.html{format_fragment(match['anchor'])})"

    return LOCAL_LINK.sub(format_link, markdown)


def make_standalone_notebook(lesson_path: Path, repository: str | None) -> str:
    """Return the lesson's JSON with an install note, inline diagrams and site links."""
    directory = lesson_path.parent
    site_url = get_site_url(repository)
    notebook = nbformat.read(lesson_path, as_version=4)
    for cell in notebook.cells:
        cell.metadata.pop("solution", None)
        if get_role(cell) in (Role.PROSE, Role.SAY):
            source = embed_diagrams(cell.source, directory)
            cell.source = rewrite_local_links(source, directory, site_url)
        for output in cell.get("outputs", []):
            markdown = output.get("data", {}).get("text/markdown")
            if markdown:
                markdown = rewrite_local_links(markdown, directory, site_url)
                output.data["text/markdown"] = markdown
    install_cell = new_markdown_cell(format_install_note(repository), id="install")
    notebook.cells.insert(1, install_cell)
    return nbformat.writes(notebook) + "\n"


def write_downloads(app: Sphinx, exception: Exception | None) -> None:
    """Replace each notebook under `_sources` with its standalone version."""
    if exception is not None:
        return
    repository = find_github_repository(app.srcdir)
    download_directory = app.outdir / "_sources"
    for download_path in download_directory.rglob("*.ipynb"):
        lesson_path = app.srcdir / download_path.relative_to(download_directory)
        # An incremental build keeps the download of a deleted lesson.
        if not lesson_path.exists():
            continue
        text = make_standalone_notebook(lesson_path, repository)
        download_path.write_text(text, encoding="utf-8")
        # A page with a file: URL can load a script, but cannot fetch a file.
        script = f"saveNotebook({json.dumps(lesson_path.name)}, {json.dumps(text)});\n"
        download_path.with_suffix(".ipynb.js").write_text(script, encoding="utf-8")


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("build-finished", write_downloads)
    return {"parallel_read_safe": True}
