"""Viewports, and pages with test content inside the built site's theme."""

from bs4 import BeautifulSoup
from playwright.sync_api import expect

# The default of 5 seconds is too short while other test processes use the cores.
expect.set_options(timeout=20_000)

VIEWPORTS = {
    "desktop": {"width": 1440, "height": 900},
    "phone": {"width": 390, "height": 844},
    "small_phone": {"width": 320, "height": 568},
}
# A short page without mathematics, one directory below the site's root.
TEMPLATE_PAGE = "book/checklist.html"

# Whether the centre of an element is in the viewport, with nothing drawn over it.
IS_UNOBSCURED = """(element) => {
  const { left, top, width, height } = element.getBoundingClientRect();
  const topmost = document.elementFromPoint(left + width / 2, top + height / 2);
  return element.contains(topmost);
}"""


def render_page(site_dir, article_html):
    """Return the HTML of a page of the site whose article is `article_html`."""
    template = (site_dir / TEMPLATE_PAGE).read_text(encoding="utf-8")
    soup = BeautifulSoup(template, "html.parser")
    # The theme's script fails on a table of contents whose sections are missing.
    soup.select_one("nav.page-toc").clear()
    article = soup.select_one("article.bd-article")
    article.clear()
    article.append(BeautifulSoup(article_html, "html.parser"))
    return str(soup)


def serve_text(page, url, body, content_type="text/html"):
    """Answer the requests of `page` for `url`, with any query, with `body`."""
    page.route(
        lambda requested_url: requested_url.partition("?")[0] == url,
        lambda route: route.fulfill(body=body, content_type=content_type),
    )


def wait_for_layout(page):
    """Wait for the fonts, the ResizeObserver callbacks and the frames they request."""
    page.evaluate("""async () => {
      await document.fonts.ready;
      for (let count = 0; count < 3; count++) await new Promise(requestAnimationFrame);
    }""")
