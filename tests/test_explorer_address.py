"""Back, reload and shared URLs, in Chromium and Firefox, over HTTP and from a file.

Playwright needs its own build of Firefox, so Selenium drives the installed one.
"""

import os
import shutil

import pytest
from explorer_helpers import DEFAULT_CHOICES, EXPLORER_PAGE, READ_PANELS, check_panels

TIMEOUT_SECONDS = 20
POLL_INTERVAL_SECONDS = 0.05
STUDY_CHOICES = {"size": 100, "rho": 0.3, "latent_corr": 0.9, "n_train": 30}
CHOICES = STUDY_CHOICES | {
    "first": "factor",
    "strategies": [*DEFAULT_CHOICES["strategies"], "late_sum"],
}


class ChromiumTab:
    def __init__(self, page):
        self.open_url = page.goto
        self.go_back = page.go_back
        self.reload = page.reload
        self.click = page.click
        self.evaluate = page.evaluate
        self.wait_until = page.wait_for_function
        self.select_option = page.select_option


class FirefoxTab:
    def __init__(self, driver):
        self.driver = driver
        self.open_url = driver.get
        self.go_back = driver.back
        self.reload = driver.refresh

    def click(self, selector):
        element = self.driver.find_element("css selector", selector)
        # Selenium would scroll the element to the edge, under the sticky header.
        script = "arguments[0].scrollIntoView({block: 'center', behavior: 'instant'})"
        self.driver.execute_script(script, element)
        element.click()

    def evaluate(self, function):
        return self.driver.execute_script(f"return ({function})()")

    def wait_until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        wait = WebDriverWait(self.driver, TIMEOUT_SECONDS, POLL_INTERVAL_SECONDS)
        wait.until(lambda _: self.evaluate(condition))

    def select_option(self, selector, value):
        self.click(f"{selector} option[value='{value}']")


def find_executable(variable_name, *names):
    candidates = filter(None, [os.environ.get(variable_name), *names])
    path = next(filter(None, map(shutil.which, candidates)), None)
    if path is None:
        pytest.skip(f"{names[0]} is not on PATH, and {variable_name} does not name it")
    return path


@pytest.fixture(scope="module")
def firefox():
    firefox_path = find_executable("OMIBENCH_FIREFOX", "firefox", "firefox-esr")
    driver_path = find_executable("OMIBENCH_GECKODRIVER", "geckodriver")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = firefox_path
    options.add_argument("-headless")
    # The site has an IP address, so this blocks only Firefox's own traffic.
    options.set_preference("network.dns.disabled", True)
    options.set_preference("ui.prefersReducedMotion", 1)  # no smooth scrolling
    # Given both paths, Selenium downloads nothing.
    with webdriver.Firefox(options, webdriver.FirefoxService(driver_path)) as driver:
        yield driver


@pytest.fixture(params=["chromium", "firefox"])
def tab(request, browser):
    if request.param == "firefox":
        yield FirefoxTab(request.getfixturevalue("firefox"))
    else:
        with browser.new_context(reduced_motion="reduce") as context:
            yield ChromiumTab(context.new_page())


@pytest.fixture(params=["http", "file"])
def explorer_url(request, site, site_dir):
    if request.param == "http":
        return site + EXPLORER_PAGE
    return (site_dir / EXPLORER_PAGE).as_uri()


def select_options(tab, panel_name, **choices):
    for name, choice in choices.items():
        tab.select_option(f"#explorer-{panel_name} [name={name}]", str(choice))


def wait_until_scrolled_to(tab, panel_name):
    tab.wait_until(f"""() => {{
      const panel = document.getElementById("explorer-{panel_name}");
      const top = panel.getBoundingClientRect().top;
      return top > 0 && top < innerHeight / 4;
    }}""")


def test_choices_persist_across_back_reload_and_shared_url(tab, explorer_url):
    tab.open_url(explorer_url)
    check_panels(tab.evaluate(READ_PANELS))
    tab.click("input[value=late_sum]")
    select_options(tab, "pair", first="factor")
    select_options(tab, "blocks", **STUDY_CHOICES)
    shared_url = tab.evaluate("() => location.href")

    tab.click("article a[href*='measurements']")
    tab.wait_until("() => location.pathname.includes('measurements')")
    tab.go_back()
    check_panels(tab.evaluate(READ_PANELS), **CHOICES)

    tab.reload()
    check_panels(tab.evaluate(READ_PANELS), **CHOICES)

    # Load other choices first, so that only the URL can restore CHOICES.
    tab.open_url(f"{explorer_url}?second=factor")
    check_panels(tab.evaluate(READ_PANELS), second="factor")
    wait_until_scrolled_to(tab, "pair")
    tab.open_url(shared_url)
    check_panels(tab.evaluate(READ_PANELS), **CHOICES)
    wait_until_scrolled_to(tab, "blocks")


def test_back_returns_to_previous_fragment_in_one_step(tab, site):
    tab.open_url(f"{site}{EXPLORER_PAGE}?size=4#the-study")
    tab.click("article p a[href='#which-strategy-predicts-best']")
    select_options(tab, "ranking", size=100, rho=0.1)
    assert tab.evaluate("() => location.hash") == "#explorer-ranking"
    tab.go_back()
    tab.wait_until("() => location.hash === '#the-study'")
    check_panels(tab.evaluate(READ_PANELS), size=4)
