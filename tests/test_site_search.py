"""The search index, and ranking, excerpts and highlighting in Chromium."""

import json
import re
from dataclasses import asdict

import pytest
from playwright.sync_api import expect
from site_helpers import IS_UNOBSCURED, VIEWPORTS, render_page, serve_text
from site_search import INDEX_FILE_NAME, Section, parse_page

FILLER = "<p>This paragraph only adds height to the page.</p>" * 40
QUICK_START_PAGE = "notebooks/00_quick_start.html"
# In the order of the table of contents.
ARTICLES = {
    "book/index.html": """
        <section id="welcome"><h1>Welcome</h1>
        <p>Is proteomics worth its price beside RNA? Proteomics and RNA differ.</p>
        </section>""",
    QUICK_START_PAGE: """
        <section id="quick-start"><h1>Quick start</h1>
        <p>Should you pay for proteomics on top of RNA?</p></section>""",
    "notebooks/01_example.html": f"""
        <section id="example"><h1>1. Example</h1><p>An opening paragraph.</p>
        <pre>from sklearn.model_selection import (\n    GroupKFold,\n)</pre>
        <pre>import pooch</pre>
        {FILLER}
        <section id="assays"><h2>Proteomics, RNA and lipids</h2>
        <p>Proteomics and RNA, RNA and proteomics.</p>{FILLER}</section>
        <section id="splits"><h2>Splits</h2><p>Split by person.</p>
        <pre>splitter = GroupKFold(5)</pre>
        {FILLER}<p>An external cohort confirms the ablations of RNA.</p>{FILLER}
        <details><summary>Answer</summary><p>Winsorise it.</p></details></section>
        </section>""",
    "book/glossary.html": """
        <section id="glossary"><h1>Glossary</h1><p>Each term links to a lesson.</p>
        <section id="contrast"><h2>Contrast</h2>
        <p>An ablation or an addition. Ablation is the usual one.</p></section>
        <section id="ablation"><h2>Ablation</h2>
        <p>A refit without a block.</p></section>
        </section>""",
}


def index_article(path):
    html = f'<article class="bd-article">{ARTICLES[path]}</article>'
    return asdict(parse_page(path, html))


@pytest.fixture
def example_page(page, site, site_dir):
    """A tab in which the site's search covers ARTICLES only."""
    pages = [index_article(path) for path in ARTICLES]
    script = f"const searchIndex = {json.dumps(pages)}"
    serve_text(page, f"{site}_static/{INDEX_FILE_NAME}", script, "text/javascript")
    for path, html in ARTICLES.items():
        serve_text(page, site + path, render_page(site_dir, html))
    return page


def submit_query(page, site, query):
    page.goto(f"{site}search.html?q={query}")
    expect(page.locator(".search-summary")).to_be_visible()
    return page.locator("#search-results li")


def test_parse_page_separates_sections_prose_and_code():
    html = r"""<article class="bd-article"><section id="top">
        <h1>Title<a class="headerlink">#</a></h1>
        <p>Let <span class="math">\(\rho\)</span> be
        <span class="math">\(\frac{1}{2}\)</span>.</p>
        <pre>import numpy as np
x = 1</pre>
        <section id="sub"><h2>Sub</h2><details><p>Solution</p></details>
        <table><thead><tr><th>Name</th></tr></thead>
        <tr><td><p>a</p></td><td><p>b</p></td></tr></table>
        <dl class="py"><dt id="omibench_lite.fit">fit()</dt><dd><p>Fit it.</p></dd></dl>
        </section></section></article>"""
    assert parse_page("book/example.html", html).sections == [
        Section("top", "Title", ["Let rho be …."], "x = 1"),
        Section("sub", "Sub", ["a · b"], ""),
        Section("omibench_lite.fit", "ob.fit", ["Fit it."], ""),
    ]


def test_built_index_covers_every_page(site_dir):
    script = (site_dir / "_static" / INDEX_FILE_NAME).read_text(encoding="utf-8")
    built_index = json.loads(script.partition("=")[2])
    expected = [*site_dir.glob("book/*.html"), *site_dir.glob("notebooks/*.html")]
    assert {site_dir / page["path"] for page in built_index} == set(expected)
    for page in built_index:
        assert page["sections"][0]["heading"], page["path"]


def test_first_lesson_with_all_terms_in_opening_ranks_first(example_page, site):
    results = submit_query(example_page, site, "proteomics RNA")
    assert results.locator("a").all_text_contents() == [
        "Quick start",
        "Welcome",
        "1. Example › Proteomics, RNA and lipids",
    ]


@pytest.mark.parametrize(
    "query", ["proteomics RNA", "should I pay for proteomics on top of RNA?"]
)
def test_quick_start_ranks_first_in_built_index(page, site, query):
    link = submit_query(page, site, query).first.locator("a")
    assert link.get_attribute("href").startswith(f"{QUICK_START_PAGE}?")


def test_glossary_term_ranks_first_with_its_definition(example_page, site):
    first_result = submit_query(example_page, site, "ablation").first
    expect(first_result.locator("a")).to_have_text("Glossary › Ablation")
    expect(first_result.locator(".context")).to_have_text("A refit without a block.")


def test_code_match_has_prose_excerpt(example_page, site):
    results = submit_query(example_page, site, "GroupKFold")
    assert results.locator("a").all_text_contents() == ["1. Example › Splits"]
    expect(results.locator(".context")).to_have_text("Split by person.")


def test_summary_reports_partial_and_missing_matches(example_page, site):
    summary = example_page.locator(".search-summary")
    # In an import statement, in a collapsed answer, and a stop word.
    for query in ["pooch winsorise", "the"]:
        expect(submit_query(example_page, site, query)).to_have_count(0)
        expect(summary).to_contain_text("No section matches")
    expect(submit_query(example_page, site, "cohor <b>zebra</b>")).to_have_count(1)
    expect(summary).to_contain_text("No section has all")


@pytest.mark.parametrize("viewport_name", ["desktop", "phone"])
def test_result_opens_at_section_with_whole_words_highlighted(
    example_page, site, viewport_name
):
    example_page.set_viewport_size(VIEWPORTS[viewport_name])
    marks = example_page.locator("article mark")

    results = submit_query(example_page, site, "ablation RNA")
    assert results.locator("mark").all_text_contents() == ["ablations", "RNA"]
    results.locator("a").click()
    example_page.wait_for_url(f"{site}notebooks/01_example.html#splits")
    expect(marks).to_have_text(["ablations", "RNA"])
    # The match is more than a screen below the section's heading.
    expect(marks.first).to_be_in_viewport()
    assert marks.first.evaluate(IS_UNOBSCURED)

    submit_query(example_page, site, "lipids").locator("a").click()
    expect(marks).to_have_text(["lipids"])
    expect(example_page.locator("#assays h2")).to_be_in_viewport()
    assert marks.first.evaluate(IS_UNOBSCURED)


@pytest.mark.parametrize("viewport_name", ["desktop", "phone"])
def test_search_form_finds_api_name_with_ob_prefix(page, site, viewport_name):
    page.set_viewport_size(VIEWPORTS[viewport_name])
    page.goto(site + "book/checklist.html")
    assert page.locator(".search-button-field:visible").count() <= 1
    page.locator("button.search-button__button:visible").last.click()
    page.locator("input[type=search]:visible").fill("ob.evaluate_subsets")
    page.keyboard.press("Enter")
    expected = re.compile(r"api\.html\?.*#omibench_lite\.evaluate_subsets$")
    expect(page.locator("#search-results a").first).to_have_attribute("href", expected)


def test_search_works_with_file_url(browser, site_dir):
    with browser.new_page() as page:
        results = submit_query(page, f"{site_dir.as_uri()}/", "reporting checklist")
        results.locator("a").first.click()
        expect(page.locator("h1 mark")).to_have_text(["Reporting", "checklist"])
