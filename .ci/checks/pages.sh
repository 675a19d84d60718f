# The web pages in a real browser: Debian's Chromium, driven by Playwright.
make .venv/test
if ! command -v chromium > /dev/null; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends chromium
fi
.venv/bin/python -m pip install --quiet playwright
.venv/bin/pytest -m integration tests/app/web/test_browser.py
