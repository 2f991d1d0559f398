"""Make the pictures in assets/ from the demo. It needs Playwright, and `chromium` on PATH."""

from __future__ import annotations

import io
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from chromium import chromium, explorer
from PIL import Image

ASSETS = Path(__file__).resolve().parents[1] / "assets"
# The summary without what depends on this machine's speed, three charts, and one row of images.
EXCERPT = """() => {
  const card = (selector) => document.querySelector(selector).closest("article");
  const charts = ["#chart-pr_curves", "#chart-thresholds", "#chart-confusion"].map(card);
  const images = card(".gallery");
  const cards = document.querySelector(".cards");
  cards.replaceChildren(...charts, images);
  document.querySelector("main").replaceChildren(cards);
  cards.style.marginTop = "14px";
  for (const chart of charts) chart.style.flexBasis = "30%";
  const timed = ".warnings, .tile:last-child, .findings :last-child";
  const dropped = `${timed}, nav, footer, .note, figure:nth-child(n+4)`;
  for (const element of document.querySelectorAll(dropped)) element.remove();
}"""


def save(screenshot: bytes, name: str) -> None:
    picture, target = Image.open(io.BytesIO(screenshot)).convert("RGB"), ASSETS / name
    picture.save(target, quality=88)
    print(f"Wrote {target}: {target.stat().st_size / 1000:.0f} KB")


def main() -> None:
    with TemporaryDirectory() as scratch, chromium() as browser:
        folder = Path(scratch)
        demo = [sys.executable, "-m", "detectval", "demo", "--folder", folder]
        subprocess.run(demo, check=True, stdout=subprocess.DEVNULL)
        page = browser.new_page(viewport={"width": 1160, "height": 600})
        page.goto((folder / "report.html").as_uri())
        page.evaluate(EXCERPT)
        save(page.screenshot(full_page=True), "report.webp")

        files = (folder / "instances.json", folder / "results.json")
        with explorer(*files) as (url, _):
            page.set_viewport_size({"width": 1400, "height": 760})
            page.goto(url)
            page.wait_for_selector(".card")
            page.evaluate("Promise.all([...document.images].slice(0, 24).map((crop) => crop.decode()))")
            save(page.screenshot(), "explorer.webp")


if __name__ == "__main__":
    main()
