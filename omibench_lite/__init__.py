"""Benchmark multi-omics integration, and measure what each block contributes."""

from importlib import import_module
from types import ModuleType

from . import datasets
from .analysis.methods_text import methods_paragraph
from .analysis.sample_size import estimate_sample_size
from .analysis.study_analysis import analyze_study
from .analysis.study_report import StudyReport
from .data.study import Study
from .diagnostics.generator import check_generator
from .diagnostics.influence import influence
from .diagnostics.leakage import audit_leakage
from .diagnostics.matching import check_matched
from .diagnostics.stability import stability
from .diagnostics.study import check_study
from .evaluation.exact import exact_subsets
from .evaluation.factorial import Design, factorial, one_at_a_time
from .evaluation.perturbation import coefficient_summary, permute_blocks, zero_blocks
from .evaluation.replicates import benchmark, benchmark_subsets
from .evaluation.score_test import added_information
from .evaluation.study import StudySubsets, compare_strategies, evaluate_subsets
from .io.model_file import load_model, save_model
from .io.read_table import read_table
from .learners.base import Model
from .outcomes.metrics import Metric
from .outcomes.survival_table import Survival
from .results.comparison import Comparison
from .results.estimate import Estimate
from .results.subsets import Subsets
from .simulation.latent_model import NoExactAnswer
from .simulation.modifiers import (
    BatchEffects,
    Curvature,
    ExtraFactor,
    MissingBlocks,
    MissingValues,
    NoiseFeatures,
    RepeatedMeasures,
    Shift,
    SparseSignal,
    Subgroups,
)
from .simulation.scenario import BASELINE, Scenario
from .solvers.ridge import PENALTIES
from .strategies.base import Strategy
from .strategies.blockwise import BlockwiseRidge
from .strategies.early import EarlyIntegration
from .strategies.factor import FactorIntegration
from .strategies.intermediate import IntermediateIntegration
from .strategies.late import LateIntegration
from .strategies.sparse_mixed import SparseMixedModel
from .utils.tables import Table, escape_markdown, save_table

__version__ = "0.3.0"
__all__ = [
    "BASELINE",
    "BatchEffects",
    "BlockwiseRidge",
    "Comparison",
    "Curvature",
    "Design",
    "EarlyIntegration",
    "Estimate",
    "ExtraFactor",
    "FactorIntegration",
    "IntermediateIntegration",
    "LateIntegration",
    "Metric",
    "MissingBlocks",
    "MissingValues",
    "Model",
    "NoExactAnswer",
    "NoiseFeatures",
    "PENALTIES",
    "RepeatedMeasures",
    "Scenario",
    "Shift",
    "SparseMixedModel",
    "SparseSignal",
    "Strategy",
    "Study",
    "StudyReport",
    "StudySubsets",
    "Subgroups",
    "Subsets",
    "Survival",
    "Table",
    "added_information",
    "analyze_study",
    "audit_leakage",
    "benchmark",
    "benchmark_subsets",
    "check_generator",
    "check_matched",
    "check_study",
    "coefficient_summary",
    "compare_strategies",
    "datasets",
    "escape_markdown",
    "estimate_sample_size",
    "evaluate_subsets",
    "exact_subsets",
    "factorial",
    "influence",
    "load_model",
    "methods_paragraph",
    "one_at_a_time",
    "permute_blocks",
    "plots",  # noqa: F822 (loaded by __getattr__)
    "read_table",
    "save_model",
    "save_table",
    "stability",
    "zero_blocks",
]


def __getattr__(name: str) -> ModuleType:
    # Loaded on first use, so that parallel workers do not import matplotlib.
    if name == "plots":
        return import_module(".plots", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
