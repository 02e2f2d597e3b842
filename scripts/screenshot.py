"""Photographs a page of the report in headless Chromium. It needs playwright, and chromium on PATH.

python scripts/screenshot.py report docs/report.png
python scripts/screenshot.py report phone.png --page 'index.html?gpu=V100' --width 390 --dark
"""

import argparse
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright  # type: ignore[import-not-found, unused-ignore]

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
SITE = "https://example.org/"


def _file_of(url: str) -> str:
    return urlsplit(url).path.lstrip("/")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("report", type=Path, help="the folder that `torchmatrix report` wrote")
    parser.add_argument("output", type=Path, help="the PNG file to write")
    parser.add_argument("--page", default="index.html", help="with its query, if any (default: %(default)s)")
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--height", type=int, help="default: down to the end of the grid, or of the page")
    parser.add_argument("--scale", type=float, default=1.5, help="pixels for each CSS pixel")
    parser.add_argument("--dark", action="store_true")
    options = parser.parse_args()
    if not (options.report / options.page.partition("?")[0]).is_file():
        parser.error(f"{options.report} has no {options.page}. Run `torchmatrix report` first.")
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        parser.error("There is no chromium on PATH. Install it.")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program, args=OFFLINE).new_page(
            viewport={"width": options.width, "height": 800},
            device_scale_factor=options.scale,
            color_scheme="dark" if options.dark else "light",
        )
        # The page's commands hold its own address, which should not be a path of this machine.
        page.route(f"{SITE}**", lambda route: route.fulfill(path=options.report / _file_of(route.request.url)))
        page.goto(SITE + options.page)
        bottom = "(document.querySelector('#grid') ?? document.body).getBoundingClientRect().bottom"
        height = options.height or page.evaluate(bottom) + 24
        page.screenshot(
            path=options.output, full_page=True, clip={"x": 0, "y": 0, "width": options.width, "height": height}
        )


if __name__ == "__main__":
    main()
