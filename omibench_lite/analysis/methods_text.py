"""Methods paragraphs: for a study's block contrasts, and for a whole report."""

import math
from collections.abc import Iterable

import pandas as pd

from ..data.study import Study, format_feature_count
from ..evaluation.score_test import added_information
from ..evaluation.study import StudySubsets
from ..evaluation.study_scores import WilsonInterval
from ..outcomes.base import OutcomeType
from ..results.captions import describe_direction, join_names, join_sentences
from ..strategies.base import Strategy
from ..strategies.blockwise import BlockwiseRidge
from ..strategies.early import EarlyIntegration
from ..strategies.estimator_adapter import EstimatorAdapter
from ..strategies.factor import FactorIntegration
from ..strategies.intermediate import IntermediateIntegration
from ..strategies.late import LateIntegration
from ..strategies.sparse_mixed import SparseMixedModel
from ..utils.tables import escape_markdown
from ..utils.validation import check_type
from .decisions import Decisions
from .findings import describe_comparator, describe_extra_repeats

# Keyed by exact type, since a subclass may do something else.
_STRATEGY_DESCRIPTIONS: dict[type[Strategy], str] = {
    EstimatorAdapter: "{learner} on the concatenated blocks",
    EarlyIntegration: "{learner} on the concatenated blocks (early integration)",
    IntermediateIntegration: (
        "{learner} on each block, with the blocks' out-of-fold predictions combined by "
        "a second model (stacking)"
    ),
    LateIntegration: (
        "{learner} on each block, with the blocks' predictions combined by a fixed "
        "rule (late integration)"
    ),
    FactorIntegration: "{learner} on the leading principal components of each block",
    BlockwiseRidge: (
        "{learner} with a separate penalty for each block, chosen by marginal "
        "likelihood"
    ),
    SparseMixedModel: (
        "a sparse mixed model (Zhou, Carbonetto and Stephens 2013): {learner} with a "
        "separate penalty for each block, plus individual effects for a few features, "
        "averaged over their posterior"
    ),
}
_LIMITATIONS = (
    "Gains depend on the other blocks, the model, the metric, the sample size and the "
    "population. Neither a gain nor a p-value shows that a block causes the outcome."
)


def methods_paragraph(
    subsets: StudySubsets,
    baseline: Iterable[str] | None = None,
    *,
    information: pd.DataFrame | None = None,
    markdown: bool = True,
) -> str:
    """Describe an evaluation's methods and limits, and each block's gain and p-value.

    See :doc:`/notebooks/22_your_own_study`.

    Args:
        subsets: The result of :func:`evaluate_subsets`.
        baseline: Blocks to which additions were also estimated, beside the ablations.
        information: The result of :func:`added_information`, if you have it already.
        markdown: Escape names for Markdown; ``False`` gives plain text.

    Returns:
        One paragraph.

    Raises:
        TypeError: If ``subsets`` is not from a study.

    Example:
        >>> import omibench_lite as ob
        >>> study = ob.BASELINE.sample(50, random_state=0)
        >>> subsets = ob.evaluate_subsets(study, ob.EarlyIntegration())
        >>> "linear regression" in ob.methods_paragraph(subsets)
        True
    """
    check_type("subsets", subsets, StudySubsets, "the result of evaluate_subsets")
    source = subsets.source
    if information is None:
        information = added_information(
            source.study,
            subsets.keep,
            None,
            source.seed,
            outcome=source.outcome_type.name,
        )
    sentences = [
        _describe_workflow(subsets),
        "A block's ablation contrast compares the model of all blocks with a refit "
        "without it.",
    ]
    if baseline is not None:
        comparator = subsets.panel(baseline)
        sentences.append(f"Its addition contrast is against a model of {comparator}.")
    sentences.append(_describe_inference(subsets))
    for block, row in subsets.ablation().join(information).iterrows():
        sentences.append(
            f"For {block}, adjusted p was {row['p_adjusted']:.2g}, and the ablation "
            f"{_format_gain(row)}."
        )
    text = join_sentences(*sentences, _LIMITATIONS)
    return escape_markdown(text) if markdown else text


def describe_analysis(
    decisions: Decisions,
    blocks: pd.DataFrame,
    checks: pd.DataFrame,
    threshold_sentence: str,
    validations: Iterable[pd.DataFrame],
) -> str:
    """Return a report's paragraph; ``validations`` are gains in other settings."""
    subsets = decisions.subsets
    sentences = [
        _describe_workflow(subsets),
        f"Each assay's gain was estimated {describe_comparator(decisions)}.",
        _describe_inference(subsets),
        threshold_sentence,
        describe_extra_repeats(decisions),
        "An assay was worthwhile if its confidence interval lay above that minimum, "
        "not worthwhile if the interval lay below it, and otherwise undecided; assays "
        "that could replace one another were also left undecided.",
        f"The score was {subsets.score([]):.3g} with {subsets.panel([])}, and "
        f"{subsets.score(subsets.blocks):.3g} with all blocks.",
    ]
    if decisions.panel not in ((), subsets.blocks):
        sentences.append(
            f"With {subsets.panel(decisions.panel)}, a panel selected on the same "
            f"data, it was {subsets.score(decisions.panel):.3g}."
        )
    for assay, row in blocks.iterrows():
        result = f"The gain from {assay} was {_format_gain(row)}"
        if not math.isnan(row["p_adjusted"]):
            result += f", with adjusted p = {row['p_adjusted']:.2g}"
        result += f": {row['decision']}"
        if row["overlaps_with"]:
            result += f", as it overlapped with {row['overlaps_with']}"
        sentences.append(f"{result}.")
    for table in validations:
        gains = (f"{_format_gain(row)} from {name}" for name, row in table.iterrows())
        sentences.append(f"{table.attrs['setting']}, the gain was {join_names(gains)}.")
    failures = [f"{name} ({found})" for name, found in list_failed_checks(checks)]
    if failures:
        sentences.append(f"These diagnostic checks failed: {'; '.join(failures)}.")
    else:
        sentences.append("No diagnostic check failed.")
    return join_sentences(*sentences, _LIMITATIONS)


def list_failed_checks(checks: pd.DataFrame) -> list[tuple[str, str]]:
    """Return the name and the finding of each failed check."""
    failed = checks[~checks["passed"]].reset_index()
    return [
        (f"{row['check']}, {row['of']}", row["found"]) for _, row in failed.iterrows()
    ]


def _describe_workflow(subsets: StudySubsets) -> str:
    source = subsets.source
    study = source.study
    model = source.models[subsets.name]
    outcome = "the time to an event"
    if isinstance(study.y, pd.Series):
        outcome = "the outcome" if study.y.name is None else str(study.y.name)
    blocks = [f"{name} ({format_feature_count(t)})" for name, t in study.blocks.items()]
    sentences = [
        f"We predicted {outcome} from {join_names(blocks)}.",
        _describe_exclusions(study),
    ]
    if source.outcome_type.is_stratified:
        masks = source.outcome_type.find_required_samples(source.training.y)
        counts = [f"{mask.sum()} samples with {name}" for name, mask in masks.items()]
        sentences.append(f"There were {join_names(counts)}.")
    if study.without_ids:
        sentences.append("Some tables were matched by row order.")
    sentences.append(f"The model was {_describe_model(model, source.outcome_type)}.")
    if subsets.keep:
        sentences.append(
            f"Every model held {' + '.join(subsets.keep)} as mandatory covariates, "
            "with a penalty of their own."
        )
    sentences.append(_describe_preprocessing(model, study))
    design = source.design[0].lower() + source.design[1:]
    sentences.append(f"For each set of blocks, a model was {design}")
    if source.measured:
        sentences.append(
            "All samples were used for training, and each gain was scored on the "
            "samples that had the blocks of both its models."
        )
    direction = describe_direction(source.metric)
    sentences.append(f"The metric was {source.label}, for which {direction}.")
    return join_sentences(*sentences)


def _describe_exclusions(study: Study) -> str:
    statuses = study.account(by_sample=True)["status"]
    reasons = statuses[~statuses.index.isin(study.y.index)].value_counts()
    if reasons.empty:
        return ""
    exclusions = "; ".join(
        f"{count} with {reason}" for reason, count in reasons.items()
    )
    for name in study.blocks:
        exclusions = exclusions.replace(f"block {name!r}", f"{name} data")
    return f"Of {len(statuses)} samples, we excluded {reasons.sum()} ({exclusions})."


def _describe_model(model: Strategy, outcome_type: OutcomeType) -> str:
    learner = f"ridge-penalised {outcome_type.regression_name}"
    if model.learner is not None:
        learner = _format_estimator(model.learner)
    template = _STRATEGY_DESCRIPTIONS.get(type(model))
    if template is None:
        return _format_estimator(model)
    return template.format(learner=learner)


def _describe_preprocessing(model: Strategy, study: Study) -> str:
    if isinstance(model, EstimatorAdapter):
        return ""
    steps = [
        f"{_format_estimator(step)} on {name}"
        for name, step in (model.prepare or {}).items()
        if step is not None
    ]
    scaling = (
        "scaling" if model.clip is None else f"scaling (clipped at ±{model.clip:g} SD)"
    )
    sentence = (
        f"Preprocessing ({join_names([*steps, 'mean imputation', scaling])}) and "
        "tuning used only training samples"
    )
    if study.groups is not None:
        sentence += ", with inner folds split by group"
    return f"{sentence}."


def _describe_inference(subsets: StudySubsets) -> str:
    source = subsets.source.restrict_to_measured(subsets.all_blocks)
    sentences = ["Positive gains mean better prediction.", source.interval]
    if isinstance(source.interval_method, WilsonInterval):
        sentences.append("Its variance grows with the gain, after Wilson (1927).")
    sentences.append(
        "Added information was tested by a permutation score test that combines a "
        "variance-component statistic (Goeman et al. 2004; Liu, Ghosh and Lin 2008; "
        "Cai, Tonini and Lin 2011) with the largest single-feature score. P-values "
        "were adjusted as by Holm (1979); confidence intervals were not adjusted."
    )
    if source.models[subsets.name].prepare:
        sentences.append("The test used the features without those transformations.")
    return join_sentences(*sentences)


def _format_gain(row: pd.Series) -> str:
    text = f"{row['estimate']:z.3g}"
    if math.isnan(row["low"]):
        return text
    return f"{text} ({row['low']:z.3g} to {row['high']:z.3g})"


def _format_estimator(estimator: object) -> str:
    """Return a function's name, or an estimator's parameters on one line."""
    return " ".join(str(getattr(estimator, "__name__", estimator)).split())
