"""Browser actions that work on a Playwright page and on a `FirefoxPage`."""

import json


def open_page(page, url):
    """Navigate `page` to `url`, wait until the scripts have drawn it, and return `page`."""
    page.goto(url)
    page.wait_for_function("() => 'ready' in document.body.dataset")
    return page


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def wait_for_text(page, selector, text):
    element = f"document.querySelector({json.dumps(selector)})"
    page.wait_for_function(f"() => {element}?.textContent.includes({json.dumps(text)})")


def wait_until_saved(page):
    """Wait until the page's outbox, which it persists in sessionStorage, is empty."""
    page.wait_for_function("() => Object.values(sessionStorage).every((queue) => queue === '[]')")
