"""Sphinx extension: links to GitHub and Binder, and JupyterLab's section anchors."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from myst_parser.mdit_to_docutils.base import default_slugify
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.util.typing import ExtensionMetadata

GITHUB_REMOTE = re.compile(r"[/@]github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?\s")
SECTION_LINK = re.compile(r"\]\(((?:[\w./-]+\.(?:ipynb|md))?)#([^)\s]+)\)")
API_LINK = re.compile(r"\]\([\w./]*\bapi\.md#ob\.([\w.]+)\)")
# Links inside code blocks and code spans are examples, and are not rewritten.
CODE_SPAN = re.compile(r"(^```.*?^```|`\[[^`\n]*\)`)", re.MULTILINE | re.DOTALL)


def find_github_repository(source_directory: Path) -> str | None:
    """Return "owner/name" from GITHUB_REPOSITORY or a Git remote, or else None."""
    repository = os.environ.get("GITHUB_REPOSITORY")
    if repository:
        return repository
    if not shutil.which("git"):
        return None
    process = subprocess.run(
        ["git", "remote", "-v"], cwd=source_directory, capture_output=True, text=True
    )
    remotes = process.stdout.splitlines()
    remotes.sort(key=lambda remote: not remote.startswith("origin\t"))
    match = GITHUB_REMOTE.search("\n".join(remotes))
    return match[1] if match else None


def add_repository_buttons(app: Sphinx, config: Config) -> None:
    """Enable the theme's GitHub and Binder buttons if the repository is on GitHub."""
    repository = find_github_repository(app.srcdir)
    if repository is None:
        return
    options = config.html_theme_options
    options["repository_url"] = f"https://github.com/{repository}"
    options["use_repository_button"] = True
    options["use_source_button"] = True
    options["launch_buttons"]["binderhub_url"] = "https://mybinder.org"


def convert_anchors(markdown: str) -> str:
    """Convert JupyterLab's anchors (`#A-heading`) to MyST's (`#a-heading`)."""
    markdown = API_LINK.sub(r"](project:#omibench_lite.\1)", markdown)
    return SECTION_LINK.sub(
        lambda match: f"]({match[1]}#{default_slugify(match[2])})", markdown
    )


def rewrite_source_links(app: Sphinx, docname: str, source: list[str]) -> None:
    """Convert the anchors in `source[0]`, except those inside code."""
    # The pattern has one capturing group, so the code spans have the odd indices.
    fragments = CODE_SPAN.split(source[0])
    fragments[::2] = [convert_anchors(fragment) for fragment in fragments[::2]]
    source[0] = "".join(fragments)


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("config-inited", add_repository_buttons)
    app.connect("source-read", rewrite_source_links)
    return {"parallel_read_safe": True}
