"""The explorer's stored results against the package, and its prose against those."""

import html
import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import explorer
import pandas as pd
import pytest
from explorer_helpers import (
    DEFAULT_CHOICES,
    STORED_RESULTS,
    get_difference,
    get_setting,
)

import omibench_lite as ob

SOURCE = (Path(__file__).resolve().parents[1] / "book/explorer.md").read_text("utf-8")
STALE_MESSAGE = "results.js is out of date; run `make explorer`"
# The RMSE above the Bayes risk that the answers describe as "close" and as "far".
MAX_CLOSE_EXCESS_RISK = 0.05
MIN_FAR_EXCESS_RISK = 0.15
# Another processor may round the last stored decimal the other way.
ROUNDING_TOLERANCE = 1.5e-4


def parse_question(number, *phrases):
    """Return the choices that a question links to; its text must contain `phrases`."""
    text = SOURCE.partition(f"**{number}. ")[2].partition("</details>")[0]
    for phrase in phrases:
        assert phrase in text
    link = html.unescape(re.search(r'href="(\?.*?)"', text)[1])
    return DEFAULT_CHOICES | {
        name: value.split(",") if name == "strategies" else float(value)
        for name, value in parse_qsl(urlsplit(link).query)
    }


def get_ranking(setting):
    return pd.DataFrame(setting["ranking"]).set_index("strategy")


def compute_excess_risk(setting):
    return get_ranking(setting)["estimate"] - setting["bayes_risk"]


def get_contrasts(setting):
    return pd.DataFrame(setting["blocks"]).set_index(["block", "contrast"])


def is_significantly_better(setting, first, second):
    return get_difference(setting, first, second)["high"] < 0


def test_stored_metadata_and_grid_match_generator():
    metadata = dict(STORED_RESULTS)
    studies = [setting["study"] for setting in metadata.pop("settings")]
    assert metadata == explorer.make_metadata(), STALE_MESSAGE
    assert studies == explorer.make_study_grid(), STALE_MESSAGE


@pytest.mark.parametrize(
    "changes", [{}, {"size": 100, "rho": 0.3, "latent_corr": 0.9, "n_train": 30}]
)
def test_stored_setting_matches_package(changes):
    stored = get_setting(**changes)
    computed = explorer.compute_setting(**stored["study"])
    assert computed["bayes_risk"] == stored["bayes_risk"], STALE_MESSAGE
    for table in ["ranking", "pairs", "blocks"]:
        expected = [pytest.approx(row, abs=ROUNDING_TOLERANCE) for row in stored[table]]
        assert computed[table] == expected, STALE_MESSAGE


def test_paired_differences_equal_differences_of_means():
    for setting in STORED_RESULTS["settings"]:
        means = {row["strategy"]: row["estimate"] for row in setting["ranking"]}
        assert list(means.values()) == sorted(means.values())
        for pair in setting["pairs"]:
            expected = means[pair["first"]] - means[pair["second"]]
            assert pair["estimate"] == pytest.approx(expected, abs=ROUNDING_TOLERANCE)
            if abs(expected) > 0.1:
                assert (pair["first_wins"] > pair["second_wins"]) == (expected < 0)


def test_introduction_matches_baseline_scenario():
    rows = re.findall(r"^\| ([ABC]) \|.*\| (\d+) \| (\w+) \|$", SOURCE, re.MULTILINE)
    assert {block: int(size) for block, size, _ in rows} == dict(ob.BASELINE.sizes)
    rows.sort(key=lambda row: ob.BASELINE.signal[row[0]])
    assert [signal for _, _, signal in rows] == ["weak", "moderate", "strong"]
    expected_risk = ob.BASELINE.best_score("rmse")
    assert get_setting()["bayes_risk"] == pytest.approx(expected_risk, abs=1e-4)
    assert f"scores of {explorer.TEST_SAMPLE_COUNT} new people" in SOURCE
    assert f"each setting {explorer.REPLICATE_COUNT} times" in SOURCE


def test_more_features_raise_early_integration_rmse():
    choices = parse_question(
        1, "raise B to 100", "drops behind intermediate", "it improves"
    )
    narrow = get_setting(**choices)
    wide = get_setting(**choices | {"size": 100})
    before = get_ranking(narrow)
    after = get_ranking(wide)
    assert wide["bayes_risk"] < narrow["bayes_risk"]
    assert after.loc["early", "low"] > before.loc["early", "high"]
    assert is_significantly_better(narrow, "early", "intermediate")
    assert is_significantly_better(wide, "intermediate", "early")
    assert after.loc["blockwise", "high"] < before.loc["blockwise", "low"]


def test_mean_rule_keeps_excess_risk_with_large_sample():
    choices = parse_question(
        2, "samples to 500", "all come close", "mean rule stays far"
    )
    before = compute_excess_risk(get_setting(**choices))
    after = compute_excess_risk(get_setting(**choices | {"n_train": 500}))
    assert before[choices["strategies"]].min() > MAX_CLOSE_EXCESS_RISK
    assert after[["early", "intermediate", "late_sum"]].max() < MAX_CLOSE_EXCESS_RISK
    assert after["late_mean"] > MIN_FAR_EXCESS_RISK


def test_sum_rule_ranks_last_with_correlated_blocks():
    choices = parse_question(
        3, "correlation to 0.9", "falls to last place", "stay close"
    )
    correlated = get_setting(**choices | {"latent_corr": 0.9})
    excess_risk = compute_excess_risk(correlated)
    assert is_significantly_better(get_setting(**choices), "late_sum", "late_mean")
    assert is_significantly_better(correlated, "late_mean", "late_sum")
    assert excess_risk[choices["strategies"]].idxmax() == "late_sum"
    assert excess_risk[["early", "intermediate"]].max() < MAX_CLOSE_EXCESS_RISK


def test_paired_difference_is_significant_despite_overlapping_intervals():
    choices = parse_question(4, "in favour of early", "less than 2%", "wins in some")
    setting = get_setting(**choices)
    ranking = get_ranking(setting)
    pair = get_difference(setting, choices["first"], choices["second"])
    assert ranking.loc["early", "high"] > ranking.loc["intermediate", "low"]
    assert pair["high"] < 0
    assert -pair["estimate"] < 0.02 * ranking.loc["early", "estimate"]
    assert pair["second_wins"] > 0


def test_correlation_raises_addition_and_lowers_ablation():
    choices = parse_question(
        5, "correlation to 0.9", "more than five times", "roughly halves", "twelvefold"
    )
    before = get_contrasts(get_setting(**choices)).loc["B"]
    after = get_contrasts(get_setting(**choices | {"latent_corr": 0.9})).loc["B"]
    assert before.loc["addition", "exact"] == before.loc["ablation", "exact"]
    assert round(after.loc["addition", "exact"] / after.loc["ablation", "exact"]) == 12
    # A reader may watch either the triangles or the bars.
    for column in ["exact", "estimate"]:
        ratio = after[column] / before[column]
        assert ratio["addition"] > 5
        assert 0.4 < ratio["ablation"] < 0.6


def test_weak_block_has_negative_addition_with_small_sample():
    choices = parse_question(
        6, "samples to 30", "does not move", "above zero to below it"
    )
    before = get_contrasts(get_setting(**choices)).loc["C", "addition"]
    after = get_contrasts(get_setting(**choices | {"n_train": 30})).loc["C", "addition"]
    assert after["exact"] == before["exact"] > 0
    assert after["high"] < 0 < before["low"]


def test_factor_ranks_first_in_most_settings():
    assert "Factor integration leads in most settings" in SOURCE
    settings = STORED_RESULTS["settings"]
    best_strategies = [setting["ranking"][0]["strategy"] for setting in settings]
    assert best_strategies.count("factor") > len(settings) / 2
