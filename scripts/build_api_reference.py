"""Build the API reference from the docstrings. Fails if a public name has none, or if pdoc warns."""

from __future__ import annotations

import argparse
import inspect
import sys
import warnings
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pdoc.doc
import pdoc.render

import detectval

ROOT = Path(__file__).resolve().parents[1]
_IMPORTED_BY_NAME = ("detectval.demo", "detectval.errors")  # public, but not in detectval.__all__


def public_modules() -> list[ModuleType]:
    packages = [each for name in detectval.__all__ if inspect.ismodule(each := getattr(detectval, name))]
    return [detectval, *packages, *map(import_module, _IMPORTED_BY_NAME)]


def undocumented(module: ModuleType) -> list[str]:
    members = {name: getattr(module, name) for name in module.__all__}
    return [
        f"{module.__name__}.{name}"
        for name, each in members.items()
        if callable(each) and not _is_described(each)
    ]


def _is_described(member: object) -> bool:
    """A dataclass or a NamedTuple without a docstring is given its signature as one."""
    text = (member.__doc__ or "").strip()
    return bool(text) and not text.startswith(f"{getattr(member, '__name__', '')}(")


def _list_inherited_members(module: pdoc.doc.Module) -> None:
    """Base classes are private and have no page, so each class shows what it takes from them."""
    for each in module.members.values():
        if isinstance(each, pdoc.doc.Class):
            each.own_members = [part for part in each.members.values() if "detectval" in part.taken_from[0]]


def _restore_module(kind: type) -> None:
    """For its pickles' sake a class may claim its public package, where pdoc would not find its source."""
    homes = (each.__module__ for each in vars(kind).values() if inspect.isfunction(each))
    kind.__module__ = next(
        (home for home in homes if home.startswith(f"{kind.__module__}._")), kind.__module__
    )


def write_pages(modules: list[ModuleType], folder: Path) -> None:
    for module in modules:  # pdoc would miss the names that are imported on first use
        vars(module).update({name: getattr(module, name) for name in module.__all__})
        for kind in filter(inspect.isclass, map(vars(module).get, module.__all__)):
            _restore_module(kind)
    pdoc.render.configure(docformat="numpy", show_source=False, footer_text=detectval.__version__)
    documented = {module.__name__: pdoc.doc.Module(module) for module in modules}
    for module in documented.values():
        _list_inherited_members(module)
    pages = {
        f"{name.replace('.', '/')}.html": pdoc.render.html_module(each, documented)
        for name, each in documented.items()
    }
    pages |= {
        "index.html": pdoc.render.html_index(documented),
        "search.js": pdoc.render.search_index(documented),
    }
    for name, page in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(page, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "build" / "api")
    folder, modules = parser.parse_args().folder, public_modules()
    faults = [f"{name} has no docstring" for module in modules for name in undocumented(module)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        # pdoc seeks the types of inherited dataclass fields in the wrong module, and prints their names.
        warnings.filterwarnings("ignore", r"Error parsing type annotation .*\.__init__\.")
        write_pages(modules, folder)
    faults += dict.fromkeys(str(each.message) for each in caught)
    print(*faults, f"The reference is at {folder / 'index.html'}", sep="\n", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
