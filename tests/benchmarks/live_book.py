"""What a reader of the built book fetches and waits for: python -m tests.benchmarks.live_book"""

from statistics import median

from playwright.sync_api import sync_playwright

from tests.benchmarks.waits import TOGGLE
from tests.browser.lab import CHROMIUM
from tests.browser.site import BOOK, served

TOGGLES = ["attr:device_ordinal:more", "attr:device_ordinal:less"] * 8


def visited(site):
    """Milliseconds from each click to its answer, in a new browser with empty caches."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto(f"{site.url}/lessons/01_tour.html")
        bench = page.locator(".tfk").first
        bench.scroll_into_view_if_needed()
        site.requests.clear()
        return [bench.evaluate(TOGGLE, toggle) for toggle in TOGGLES]


if __name__ == "__main__":
    with served() as site:
        visits = [visited(site) for _ in range(3)]
        size = sum((BOOK / request.removeprefix("GET /")).stat().st_size for request in set(site.requests))
    print(f"Fetched at the first touch: {size / 1e6:.1f} MB")
    print(f"First touch to answer: {median(times[0] for times in visits) / 1000:.1f} s")
    print(f"A toggle after that: {median(time for times in visits for time in times[1:]):.0f} ms")
