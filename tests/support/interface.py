"""Lists what outside programs can rely on, as a set of facts for each subject.

That is every flag and JSON key, the Python names that the user docs show, and the classes that documented
calls return. `python -m tests.support.interface` adds today's facts to the pinned ones. It never drops one.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import click
from click.testing import CliRunner

import detectval
from detectval import demo
from detectval.cli import main

ROOT = Path(__file__).parents[2]
PINNED = ROOT / "tests/public_interface.txt"
USER_DOCS = [ROOT / "README.md", *(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/architecture.md"})]
BRIEF_TIMING = "--warmup-calls 1 --warmup-seconds 0 --min-calls 3 --min-seconds 0"
COMMANDS = {
    "eval": "eval {truth} {results} --require AP>=0",
    "eval-analyze": "eval {truth} {results} --target-precision 0.5 --target-recall 0.5 --slice-by lighting",
    "eval-all": "eval {truth} {results} --protocol all",
    "eval-voc": "eval {truth} {results} --protocol voc12",
    "eval-ultralytics": "eval {truth} {results} --protocol ultralytics",
    "run": "run {model} {truth} " + BRIEF_TIMING,
    "fps": "fps {model} --images {images} " + BRIEF_TIMING,
    "fps-sweep": "fps {model} --images {images} --backend onnxruntime,opencv " + BRIEF_TIMING,
    "fps-streams": "fps {model} --images {images} --streams 2 " + BRIEF_TIMING,
    "predict": "predict {model} {images}",
    "compare": "compare {truth} {results} {model} --resamples 50 " + BRIEF_TIMING,
    "tune": "tune {model} {truth} --try-nms greedy --try-nms-iou 0.5 --save {folder}/tuned.yaml",
    "audit": "audit {truth} {results}",
    "convert": "convert {truth} {folder}/voc --to voc",
    "classify": "classify {table} --truth label --score score --group query",
    "rank": "rank {table} --query query --relevance label --score score --group site",
    "regress": "regress {table} --truth value --prediction score --group query --tolerance 1",
}
# The keys of these maps are the user's own names, or depend on what is installed.
OPEN_MAPS = {"per_class", "groups", "versions", "provider_options"}
# Its keys are those of whichever back end was fastest. They are pinned under the sweep's rows.
WINNERS_SETTINGS = "json:fps-sweep.settings.model.backend_settings"


def read_pinned():
    lines = PINNED.read_text().splitlines() if PINNED.exists() else []
    return {subject: set(facts) for subject, *facts in map(str.split, lines)}


def words_in_code(markdown):
    """Return the words in code blocks and spans. A flag also stands for the keyword of the same name."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", markdown, re.DOTALL))
    return {*re.findall(r"\w+", code), *(flag.replace("-", "_") for flag in re.findall(r"--([\w-]+)", code))}


def documented(facts, words=None):
    """Return the facts without the Python names that the user docs do not show."""
    words = set(words or (word for page in USER_DOCS for word in words_in_code(page.read_text("utf-8"))))
    words |= {*_returned_classes(words), *(module.__name__.rpartition(".")[2] for module in _packages())}

    def is_shown(fact):  # a positional or required parameter is used without being named
        return fact.startswith("needs(") or fact[0].isdigit() or fact.partition("=")[0] in words

    return {
        subject: own if ":" in subject else set(filter(is_shown, own))
        for subject, own in facts.items()
        if ":" in subject or words.issuperset(subject.removesuffix("()").split(".")[1:])
    }


def _returned_classes(words):
    """Return the names of the classes that documented calls and attributes give, and so on from those."""
    members = [(name, getattr(module, name)) for module in _packages() for name in module.__all__]
    classes, found, before = {name for name, each in members if inspect.isclass(each)}, set(), None
    while found != before:
        before = set(found)
        for name, value in members:
            if name in words or name in before:
                found |= classes.intersection(re.findall(r"\w+", " ".join(_given_types(value, words))))
    return found


def _given_types(value, words):
    if not inspect.isclass(value):
        function = (
            getattr(value, "fget", None) or getattr(value, "func", None) or getattr(value, "__func__", value)
        )
        yield str(getattr(function, "__annotations__", {}).get("return", ""))
        return
    for base in value.__mro__:
        yield from (str(kind) for name, kind in inspect.get_annotations(base).items() if name in words)
        for name in words.intersection(vars(base)):
            yield from _given_types(vars(base)[name], words)


def _packages():
    names = [module.name for module in pkgutil.iter_modules(detectval.__path__) if module.name[0] != "_"]
    public = [name for name in names if name not in ("formats", "reading")]
    return [detectval, *(importlib.import_module(f"detectval.{name}") for name in public)]


def python_facts():
    facts = {}
    for module in _packages():
        name = module.__name__
        facts[name] = set(module.__all__)
        for member in module.__all__:
            _describe(f"{name}.{member}", getattr(module, member), facts)
    return facts


def _describe(subject, value, facts):
    if inspect.isfunction(value) or inspect.ismethod(value):
        facts[f"{subject}()"] = _parameters(value)
    elif inspect.isclass(value):
        own = [base for base in value.__mro__ if base.__module__.startswith("detectval")]
        names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
        facts[subject] = {name for name in names if name[0] != "_"}
        for name in facts[subject]:
            if inspect.isroutine(method := getattr(value, name, None)):
                _describe(f"{subject}.{name}", method, facts)
        # Results are only ever made by the package, so their constructors are no promise.
        if not dataclasses.is_dataclass(value) and any("__init__" in vars(base) for base in own):
            facts[f"{subject}()"] = _parameters(value)


def _parameters(function):
    """Each parameter with its position and default, and which of them must be given."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    facts = {f"needs({','.join(required)})"}
    for position, parameter in enumerate(parameters):
        place = "" if parameter.kind >= parameter.KEYWORD_ONLY else f"{position}:"
        is_plain = isinstance(parameter.default, str | int | float | tuple | None)
        facts.add(place + parameter.name + (f"={parameter.default!r}".replace(" ", "") if is_plain else ""))
    return facts


def flag_facts():
    facts, context = defaultdict(set), click.Context(main)
    for name in main.list_commands(context):
        for position, parameter in enumerate(main.get_command(context, name).params):
            if isinstance(parameter, click.Argument):
                facts[f"flags:{name}"].add(f"argument{position}")
                continue
            facts[f"flags:{name}"].update(parameter.opts, parameter.secondary_opts)
            for choice in getattr(parameter.type, "choices", ()):
                facts[f"flags:{name}"].add(f"{parameter.opts[0]}={choice}")
    return facts


def json_facts(folder):
    files = demo.write(folder, scenes=12, seed=7)
    rows = [f"{row % 2},{row * 7 % 10 / 10},q{row % 3},s{row % 3},{row + 1}" for row in range(30)]
    Path(folder, "table.csv").write_text("\n".join(["label,score,query,site,value", *rows]))
    paths = vars(files) | {
        "folder": folder,
        "results": f"{folder}/found.json",
        "table": f"{folder}/table.csv",
    }

    def run(line):
        arguments = [word.format(**paths) for word in f"{line} --json".split()]
        outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.stderr
        return json.loads(outcome.stdout)

    run(COMMANDS["run"] + " --save {results}")
    facts = defaultdict(set)
    for name, line in COMMANDS.items():
        _add_keys(f"json:{name}", run(line), facts)
    return facts


def _add_keys(subject, value, facts):
    key = subject.rpartition(".")[2]
    if key == "warnings" or subject == WINNERS_SETTINGS:  # both depend on the machine's timing
        return
    if isinstance(value, list) or (isinstance(value, dict) and key in OPEN_MAPS):
        for item in value.values() if isinstance(value, dict) else value:
            _add_keys(f"{subject}[]", item, facts)
    elif isinstance(value, dict):
        for name, item in value.items():
            facts[subject].add(name.replace(" ", "_"))
            _add_keys(f"{subject}.{name.replace(' ', '_')}", item, facts)


def current_facts(folder):
    return python_facts() | flag_facts() | json_facts(folder)


if __name__ == "__main__":
    pinned = read_pinned()
    with tempfile.TemporaryDirectory() as scratch:
        for subject, facts in documented(current_facts(scratch)).items():
            pinned.setdefault(subject, set()).update(facts)
    PINNED.write_text("".join(" ".join([name, *sorted(pinned[name])]) + "\n" for name in sorted(pinned)))
