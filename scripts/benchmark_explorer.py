"""How soon the explorer shows its first screen, how fast a filter answers, and the server's peak memory.

Chromium shares the cores with the server. It needs Linux, Playwright and `chromium` on PATH.
"""

from __future__ import annotations

import argparse
import re
import statistics
import time
from pathlib import Path

from benchmarking import print_machine, print_table, workload
from chromium import chromium, explorer
from playwright.sync_api import Browser

# Changes a control as a user would, and gives the milliseconds until the answer has come, and is drawn.
CHANGE = """([selector, option]) => new Promise((resolve) => {
  const control = document.querySelector(selector), start = performance.now();
  const observer = new MutationObserver(() => {
    if (document.body.ariaBusy === "true") return;
    observer.disconnect();
    const answers = performance.getEntriesByType("resource").filter(({ name }) => name.includes("/api/"));
    const answered = Math.max(...answers.map((answer) => answer.responseEnd));
    requestAnimationFrame(() => resolve([answered - start, performance.now() - start]));
  });
  observer.observe(document.body, { attributeFilter: ["aria-busy"] });
  control.value = typeof option === "number" ? control.options[option].value : option;
  for (const name of ["input", "change"]) control.dispatchEvent(new Event(name, { bubbles: true }));
})"""
# A number is the place of an option.
FILTERS = {
    "class": ("[name=class]", 1),
    "outcome": ("[name=show]", 2),
    "error type": ("[name=error]", 1),
    "size": ("[name=size]", 1),
    "file name": ("[name=file]", "1"),
    "score 0.5": ("#score-slider", "0.5"),
    "score 0": ("#score-slider", "0"),
}


def visit(browser: Browser, files: tuple[Path, ...]) -> dict[str, float]:
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    start = time.perf_counter()
    with explorer(*files) as (url, process):
        page.goto(url)
        page.wait_for_selector(".card")
        figures = {"first screen, s": time.perf_counter() - start}
        for name, change in FILTERS.items():
            page.goto(url, wait_until="networkidle")
            answered, drawn = page.evaluate(CHANGE, change)
            figures |= {f"{name}: answered, ms": answered, f"{name}: drawn, ms": drawn}
            assert page.locator(".card").count(), f"the filter by {name} shows nothing"
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
        page.close()
    return figures | {"peak memory, MB": int(peak[1]) * 1024 / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round on the small workload")
    name, rounds = ("small", 1) if parser.parse_args().quick else ("coco", 3)
    print_machine(["detectval", "starlette", "uvicorn"])
    cases = {"A": workload(name), "A and B": (*workload(name), workload(name, skill=0.9)[1])}
    with chromium() as browser:
        visit(browser, workload("small"))  # compiles the kernels
        runs = {case: [visit(browser, files) for _ in range(rounds)] for case, files in cases.items()}
    rows = [
        [figure, *(f"{statistics.median(run[figure] for run in each):.3g}" for each in runs.values())]
        for figure in runs["A"][0]
    ]
    print_table([name, *cases], rows)


if __name__ == "__main__":
    main()
