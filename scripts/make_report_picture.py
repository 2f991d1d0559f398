"""Make assets/report.png from the demo's report. It needs Playwright, and `chromium` on PATH."""

from __future__ import annotations

import io
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

TARGET = Path(__file__).resolve().parents[1] / "assets" / "report.png"
OFFLINE = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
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


def main() -> None:
    from playwright.sync_api import sync_playwright

    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        demo = [sys.executable, "-m", "detectval", "demo", "--folder", folder]
        subprocess.run(demo, check=True, stdout=subprocess.DEVNULL)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1160, "height": 600})
        page.goto(Path(folder, "report.html").as_uri())
        page.evaluate(EXCERPT)
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    TARGET.parent.mkdir(exist_ok=True)
    picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(TARGET, optimize=True)
    print(f"Wrote {TARGET}: {TARGET.stat().st_size / 1000:.0f} KB")


if __name__ == "__main__":
    main()
