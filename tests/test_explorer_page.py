"""The explorer's controls, charts and summaries, in Chromium."""

import re
from itertools import permutations

import explorer
import pytest
from explorer_helpers import (
    DEFAULT_CHOICES,
    EXPLORER_PAGE,
    PANEL_CONTROLS,
    READ_PANELS,
    STORED_RESULTS,
    STRATEGY_LABELS,
    check_panels,
    format_number,
    get_difference,
    get_ranking_rows,
    get_setting,
)
from playwright.sync_api import expect
from site_helpers import IS_UNOBSCURED, VIEWPORTS

SHORT_WINDOW = {"width": 844, "height": 390}
MENU_LABELS = {
    "size": "Features in B",
    "rho": "Redundancy",
    "latent_corr": "A–B correlation",
    "n_train": "Training samples",
    "first": "First strategy",
    "second": "Second strategy",
}
ALL_PAIRS = [
    {"first": first, "second": second}
    for first, second in permutations(explorer.STRATEGIES, 2)
]

# Text of the charts that overlaps other text, or overflows its chart.
FIND_OVERLAPPING_TEXT = """() =>
  [...document.querySelectorAll(".explorer svg")].flatMap((svg) => {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")];
    const boxes = texts.map((text) => text.getBoundingClientRect());
    const intersects = (a, b) => a !== b && a.left < b.right && b.left < a.right
      && a.top < b.bottom && b.top < a.bottom;
    const isInvalid = (box) => box.left < frame.left || box.right > frame.right
      || box.top < frame.top || boxes.some((other) => intersects(box, other));
    return texts.filter((_, index) => isInvalid(boxes[index]))
      .map((t) => t.textContent);
  })"""


@pytest.fixture
def explorer_page(page, site):
    page.goto(site + EXPLORER_PAGE)
    return page


def evaluate_for_each(page, choices_list, function):
    """Evaluate `function` after each set of choices, in a single browser call."""
    script = f"""(choicesList) => choicesList.map((choices) => {{
      const form = document.querySelector("#explorer-pair form");
      for (const [name, value] of Object.entries(choices)) form[name].value = value;
      form.dispatchEvent(new Event("change"));
      return ({function})();
    }})"""
    return page.evaluate(script, choices_list)


def select_options(page, panel_name, **choices):
    panel = page.locator(f"#explorer-{panel_name}")
    for name, choice in choices.items():
        panel.get_by_role("combobox", name=MENU_LABELS[name]).select_option(str(choice))


def select_strategies(page, strategies):
    for strategy, label in STRATEGY_LABELS.items():
        page.get_by_role("checkbox", name=label).set_checked(strategy in strategies)


def check_ranking_summary(summary, setting, strategies):
    best_row, *other_rows = get_ranking_rows(setting, strategies)
    best_label = STRATEGY_LABELS[best_row["strategy"]].lower()
    best_rmse = format_number(best_row["estimate"])
    assert f"{best_label} has the lowest mean RMSE: {best_rmse}" in summary
    assert f"Bayes risk of {format_number(setting['bayes_risk'])}" in summary
    expected_ties = []
    for row in other_rows:
        pair = get_difference(setting, best_row["strategy"], row["strategy"])
        if not pair["significant"]:
            expected_ties.append(STRATEGY_LABELS[row["strategy"]].lower())
    listed = summary.partition("not statistically significant over ")[2].rstrip(".")
    assert [label for label in re.split(", | or ", listed) if label] == expected_ties
    assert ("lead is statistically significant" in summary) == (not expected_ties)


def check_pair_summary(summary, setting, first, second):
    pair = get_difference(setting, first, second)
    first_label = STRATEGY_LABELS[first]
    second_label = STRATEGY_LABELS[second].lower()
    better_label = first_label.lower() if pair["estimate"] < 0 else second_label
    assert summary.startswith(
        f"{first_label} had the lower RMSE in {pair['first_wins']} "
    )
    assert f"and {second_label} in {pair['second_wins']}." in summary
    if pair["significant"]:
        assert f"is statistically significant: {better_label} is better" in summary
    else:
        assert "not statistically significant" in summary
    is_borderline = pair["significant"] and 0 in (pair["low"], pair["high"])
    assert ("only just" in summary) == is_borderline
    # A negative estimate and a positive win margin both favour the first strategy.
    win_margin = pair["first_wins"] - pair["second_wins"]
    has_conflict = pair["estimate"] != 0 and pair["estimate"] * win_margin >= 0
    assert (f"The mean still favours {better_label}," in summary) == has_conflict


def check_blocks_summary(summary, setting):
    rows = setting["blocks"]
    additions = {row["block"]: row["exact"] for row in rows[0::2]}
    ablations = {row["block"]: row["exact"] for row in rows[1::2]}
    addition_block = max(additions, key=additions.get)
    ablation_block = max(ablations, key=ablations.get)
    assert f"{addition_block} is the most useful block alone" in summary
    if addition_block == ablation_block:
        assert "and also the costliest" in summary
    else:
        assert f"but {ablation_block} is the costliest" in summary

    is_correlated = setting["study"]["latent_corr"] > 0
    assert ("addition equals its ablation" in summary) != is_correlated
    redundant_blocks = "".join(re.findall(r"Most of what (.*?) offers", summary))
    for block in "AB":
        ratio = additions[block] / ablations[block]
        expected = f"{block}'s exact addition is {ratio:.1f} times its ablation"
        assert (expected in summary) == is_correlated
        assert (block in redundant_blocks) == (ratio > 2)

    nonsignificant = "".join(re.findall(r"significant gain from (.*?)\.", summary))
    harmful = "".join(re.findall(r"Using (.*?) makes", summary))
    contrast_phrases = {"addition": "alone", "ablation": "beside the others"}
    for row in rows:
        phrase = f"{row['block']} {contrast_phrases[row['contrast']]}"
        assert (phrase in nonsignificant) == (row["low"] <= 0 <= row["high"])
        assert (phrase in harmful) == (row["high"] < 0)
    assert ("gains from every block" in summary) == all(row["low"] > 0 for row in rows)


def test_charts_and_summaries_match_results_for_every_setting(explorer_page):
    states = evaluate_for_each(explorer_page, explorer.make_study_grid(), READ_PANELS)
    for setting, panels in zip(STORED_RESULTS["settings"], states, strict=True):
        check_panels(panels, **setting["study"])
        strategies = DEFAULT_CHOICES["strategies"]
        check_ranking_summary(panels["ranking"]["summary"], setting, strategies)
        check_pair_summary(panels["pair"]["summary"], setting, "early", "intermediate")
        check_blocks_summary(panels["blocks"]["summary"], setting)
    # The grid exercises the explanation of a mean that contradicts the win count.
    assert any("still favours" in panels["pair"]["summary"] for panels in states)


def test_pair_chart_matches_results_for_every_ordered_pair(explorer_page):
    states = evaluate_for_each(explorer_page, ALL_PAIRS, READ_PANELS)
    for pair, panels in zip(ALL_PAIRS, states, strict=True):
        check_panels(panels, **pair)
        check_pair_summary(panels["pair"]["summary"], get_setting(), **pair)


def test_ranking_shows_selected_strategies_only(explorer_page):
    for strategies in [list(STRATEGY_LABELS), ["late_mean", "late_sum"]]:
        select_strategies(explorer_page, strategies)
        panels = explorer_page.evaluate(READ_PANELS)
        check_panels(panels, strategies=strategies)
        check_ranking_summary(panels["ranking"]["summary"], get_setting(), strategies)


def test_degenerate_choices_show_instruction(page, site):
    page.goto(f"{site}{EXPLORER_PAGE}?strategies=early")
    assert "Tick another" in page.evaluate(READ_PANELS)["ranking"]["summary"]
    select_strategies(page, [])
    select_options(page, "pair", second="early")
    page.reload()
    panels = page.evaluate(READ_PANELS)
    assert panels["ranking"]["chart"] is None
    assert panels["ranking"]["summary"] == "Tick at least one strategy."
    assert panels["pair"]["chart"] is None
    assert panels["pair"]["summary"] == "Choose two different strategies."


def test_reset_clears_choices_and_query(page, site):
    page.goto(f"{site}{EXPLORER_PAGE}?size=4&first=factor&strategies=blockwise")
    page.get_by_role("button", name="Reset all choices").last.click()
    check_panels(page.evaluate(READ_PANELS))
    assert page.url == f"{site}{EXPLORER_PAGE}#explorer-blocks"


def test_invalid_query_parameters_take_defaults(page, site):
    page.goto(f"{site}{EXPLORER_PAGE}?size=7&rho=0.3&latent_corr=&first=x&strategies=x")
    check_panels(page.evaluate(READ_PANELS), rho=0.3)
    page.wait_for_url(f"{site}{EXPLORER_PAGE}?rho=0.3#explorer-ranking")


def test_keyboard_operates_menus_and_checkboxes(explorer_page):
    explorer_page.get_by_role("combobox", name=MENU_LABELS["size"]).first.focus()
    menu_keys = ["ArrowDown", "Tab", "ArrowUp", "Tab", "Tab"]
    checkbox_keys = ["Tab", "Space", "Tab", "Tab", "Tab", "Space"]
    for key in menu_keys + checkbox_keys:
        explorer_page.keyboard.press(key)
    strategies = ["intermediate", "late_mean", "late_sum"]
    panels = explorer_page.evaluate(READ_PANELS)
    check_panels(panels, size=100, rho=0.3, strategies=strategies)


def test_study_menus_are_next_to_lower_charts_in_short_window(page, site):
    page.set_viewport_size(SHORT_WINDOW)
    for panel_name in ["pair", "blocks"]:
        page.goto(f"{site}{EXPLORER_PAGE}?size=4#explorer-{panel_name}")
        panel = page.locator(f"#explorer-{panel_name}")
        expect(panel.locator("svg")).to_be_in_viewport(ratio=0.5)
        # The fragment sets the starting point of the tab order.
        for key in ["Tab", "ArrowDown"]:
            page.keyboard.press(key)
        check_panels(page.evaluate(READ_PANELS), size=12)
        expect(panel.locator("form")).to_be_in_viewport(ratio=0.99)
        expect(panel.locator("svg")).to_be_in_viewport(ratio=0.5)


def test_panel_stays_in_position_when_panels_above_change_height(page, site):
    page.set_viewport_size(VIEWPORTS["phone"])
    page.goto(f"{site}{EXPLORER_PAGE}#explorer-blocks")
    # Emulates a browser without scroll anchoring.
    page.add_style_tag(content="* { overflow-anchor: none }")
    panel = page.locator("#explorer-blocks")
    previous_top = panel.bounding_box()["y"]
    previous_scroll = page.evaluate("scrollY")
    select_options(page, "blocks", n_train=500)
    assert page.evaluate("scrollY") != previous_scroll
    assert panel.bounding_box()["y"] == pytest.approx(previous_top, abs=1)


def test_menus_do_not_cover_charts_on_small_phone(page, site):
    viewport = VIEWPORTS["small_phone"]
    page.set_viewport_size(viewport)
    page.goto(site + EXPLORER_PAGE)
    for panel_name in PANEL_CONTROLS:
        panel = page.locator(f"#explorer-{panel_name}")
        menus_height = panel.locator(".explorer-menus").first.bounding_box()["height"]
        assert menus_height < viewport["height"] / 4
        panel.locator("svg").evaluate("(svg) => svg.scrollIntoView()")
        assert panel.locator(".labels text").first.evaluate(IS_UNOBSCURED), panel_name
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]


def test_chart_text_does_not_overlap_on_small_phone(page, site):
    page.set_viewport_size(VIEWPORTS["small_phone"])
    page.goto(f"{site}{EXPLORER_PAGE}?strategies={','.join(STRATEGY_LABELS)}")
    choices_list = ALL_PAIRS + explorer.make_study_grid()
    overlaps = evaluate_for_each(page, choices_list, FIND_OVERLAPPING_TEXT)
    for choices, texts in zip(choices_list, overlaps, strict=True):
        assert texts == [], choices


def test_question_link_opens_its_panel_and_answer_is_collapsed(page, site):
    page.set_viewport_size(VIEWPORTS["phone"])
    page.goto(site + EXPLORER_PAGE)
    page.locator("#question-6").click()
    page.wait_for_url("**/*?rho=0.3#explorer-blocks")
    check_panels(page.evaluate(READ_PANELS), rho=0.3)
    for selector in ["#explorer-blocks form", "#explorer-blocks svg"]:
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        assert page.locator(selector).evaluate(IS_UNOBSCURED), selector
    answer = page.locator("article details").last
    expect(answer.locator("p")).to_be_hidden()
    answer.locator("summary").click()
    expect(answer.locator("p")).to_be_visible()


def test_fallback_is_visible_only_without_javascript(browser, explorer_page, site):
    expect(explorer_page.get_by_text("needs JavaScript")).to_have_count(0)
    with browser.new_page(java_script_enabled=False) as static_page:
        static_page.goto(site + EXPLORER_PAGE)
        expect(static_page.get_by_text("needs JavaScript")).to_be_visible()
        expect(static_page.locator(".explorer:visible")).to_have_count(0)


def test_only_explorer_page_loads_chart_library(site_dir):
    page_paths = [
        path.relative_to(site_dir).as_posix()
        for path in site_dir.rglob("*.html")
        if "explorer/vendor" in path.read_text(encoding="utf-8")
    ]
    assert page_paths == [EXPLORER_PAGE]
