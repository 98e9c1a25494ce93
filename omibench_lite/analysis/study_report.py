"""The result of ``analyze_study``: its display, its model and its saved files."""

import html
import json
import tempfile
import textwrap
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ..evaluation.study import StudySubsets
from ..io.model_file import save_model
from ..strategies.base import Strategy
from ..utils.tables import TEXT_WIDTH, Table, save_table
from .checks import select_model_blocks
from .decisions import Decision
from .methods_text import list_failed_checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The resolution that journals commonly ask for.
FIGURE_DPI = 300
_SUMMARY_COLUMNS = [
    "decision",
    "estimate",
    "low",
    "high",
    "p_adjusted",
    "alone",
    "p_alone",
]


@dataclass(eq=False, repr=False, kw_only=True)
class StudyReport:
    """Which assays are worthwhile, how sure that is, and what to do next.

    :func:`analyze_study` makes it. See :doc:`/notebooks/22_your_own_study`.

    Attributes:
        blocks: A row for each assay, in the study's order. ``decision`` is
            ``"worthwhile"``, ``"not worthwhile"`` or ``"undecided"``. ``estimate``,
            ``low``, ``high``, ``p`` and ``p_adjusted`` are beyond all other blocks or,
            if one was given, beyond the baseline. ``alone``, ``alone_low``,
            ``alone_high`` and ``p_alone`` are beyond the kept blocks only.
            ``overlaps_with`` names the assays that could replace it. ``patients``
            counts the independent samples or groups that were scored, and
            ``patients_needed`` those that would settle an undecided assay.
            ``repeats`` counts the partitions, and ``next_step`` says what to do.
        panel: The baseline and the worthwhile assays.
        recommendation: The panel and the other assays, in words.
        minimum_gain: The minimum worthwhile gain, in the metric's units.
        panels: The ``score`` of panels, their ``shortfall`` from all the assays with
            its confidence interval, and their ``price``.
        checks: What each check ``found``, whether it ``passed``, and its ``cure``.
        sites: The gains at sites that were left out of training, or ``None``.
        external: The gains in the external cohort, or ``None``.
        methods: A paragraph of methods and results, as plain text.
        model_blocks: The blocks that :attr:`model` needs: the kept ones, the panel, and
            the preferred assay of each overlapping group of which one is needed. If
            that leaves none, they are all the blocks.
        settings: The arguments as they were resolved, and the library versions.
        subsets: The evaluation with the default repeats, for further contrasts.
    """

    blocks: Table
    panel: tuple[str, ...]
    recommendation: str
    minimum_gain: float
    panels: Table
    checks: Table
    sites: Table | None
    external: Table | None
    methods: str
    model_blocks: tuple[str, ...]
    settings: dict[str, object]
    subsets: StudySubsets
    _comparator: str

    @cached_property
    def model(self) -> Strategy:
        """The workflow, fitted on first use to ``model_blocks`` of all the samples."""
        source = self.subsets.source
        model = select_model_blocks(source.models[self.subsets.name], self.model_blocks)
        model.outcome = source.outcome_type.name
        study = source.study.select(self.model_blocks)
        return model.fit(study.X, study.y, source.training.groups)

    # Quoted, because autodoc evaluates annotations and Axes is not imported then.
    def plot(self, ax: "Axes | None" = None) -> "Axes":  # noqa: UP037
        """Plot each assay's gains against the minimum worthwhile gain.

        Args:
            ax: The axes to draw on; by default, those of a new figure.

        Returns:
            The axes.
        """
        # Imported here, so that parallel workers do not load matplotlib.
        import matplotlib.pyplot as plt

        from .figure import draw_gains, get_figure_size

        if ax is None:
            _, ax = plt.subplots(
                figsize=get_figure_size(self.blocks), layout="constrained"
            )
        covariates = self.subsets.panel([])
        draw_gains(ax, self.blocks, self.minimum_gain, self._comparator, covariates)
        return ax

    def save(self, output_directory: str | Path) -> Path:
        """Write the report to a new subdirectory: ``report_1``, ``report_2`` and so on.

        It holds the tables as CSV, ``findings.txt``, ``methods.txt``,
        ``settings.json``, ``gains.png``, ``gains.pdf``, and ``model.zip`` for
        :func:`load_model`. It appears only once every file is complete, and no earlier
        report is touched. Some files name samples, so protect them like the data.

        Args:
            output_directory: The parent directory, which is created if necessary.

        Returns:
            The new subdirectory.

        Raises:
            OSError: If the directory cannot be written to.
            TypeError: If a step of the model, such as a lambda, cannot be saved.
        """
        parent = Path(output_directory).expanduser()
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            dir=parent, prefix=".incomplete_"
        ) as temporary:
            staging = Path(temporary, "report")  # unlike its parent, not private
            staging.mkdir()
            self._write_files(staging)
            candidates = (parent / f"report_{number}" for number in count(1))
            return staging.rename(
                next(path for path in candidates if not path.exists())
            )

    def _write_files(self, directory: Path) -> None:
        from matplotlib.figure import Figure

        from .figure import get_figure_size

        tables = {
            "blocks": self.blocks,
            "panels": self.panels,
            "checks": self.checks,
            "sites": self.sites,
            "external": self.external,
            "samples": self.subsets.source.study.account(by_sample=True),
        }
        for name, table in tables.items():
            if table is not None:
                save_table(table, directory / f"{name}.csv")
        texts = {
            "findings.txt": repr(self),
            "methods.txt": self.methods,
            "settings.json": json.dumps(self.settings, indent=2, ensure_ascii=False),
        }
        for name, text in texts.items():
            (directory / name).write_text(f"{text}\n", encoding="utf-8")
        figure = Figure(get_figure_size(self.blocks), layout="constrained")
        self.plot(figure.subplots())
        for name in ("gains.png", "gains.pdf"):
            figure.savefig(directory / name, dpi=FIGURE_DPI)
        save_model(self.model, directory / "model.zip")

    def _list_warnings(self) -> list[str]:
        cures = self.checks["cure"][~self.checks["passed"]]
        failures = zip(list_failed_checks(self.checks), cures, strict=True)
        return [
            f"Failed check ({name}): {found}. {cure}"
            for (name, found), cure in failures
        ]

    def _list_next_steps(self) -> list[str]:
        steps = self.blocks["next_step"][self.blocks["decision"] == Decision.UNDECIDED]
        return [f"{assay}: {step}" for assay, step in steps.items()]

    def _summarize_blocks(self) -> pd.DataFrame:
        summary = pd.DataFrame(self.blocks[_SUMMARY_COLUMNS])
        return summary.rename_axis(index=None)

    def __repr__(self) -> str:
        def wrap(paragraphs: list[str]) -> list[str]:
            return [textwrap.fill(text, TEXT_WIDTH) for text in paragraphs]

        table = self._summarize_blocks().to_string(float_format=_format_number)
        opening = wrap([*self._list_warnings(), self.recommendation])
        closing = wrap([*self._list_next_steps(), self.blocks.caption])
        return "\n\n".join([*opening, table, *closing])

    def _repr_html_(self) -> str:
        parts = [
            f'<p class="alert alert-warning">{html.escape(warning)}</p>'
            for warning in self._list_warnings()
        ]
        parts.append(f"<p><strong>{html.escape(self.recommendation)}</strong></p>")
        table = self._summarize_blocks().to_html(float_format=_format_number, border=0)
        parts.append(f'<div style="overflow-x: auto">{table}</div>')
        parts += [f"<p>{html.escape(step)}</p>" for step in self._list_next_steps()]
        parts.append(
            f'<p class="omibench-caption">{html.escape(self.blocks.caption)}</p>'
        )
        # The classes stop MathJax from reading a "$" in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _format_number(value: float) -> str:
    return f"{value:z.3g}"
