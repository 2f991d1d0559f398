"""The rules of our structure that import-linter has no contract for. pyproject.toml switches them on."""

from __future__ import annotations

import ast
import graphlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output

ROOT = Path(__file__).resolve().parents[1]


def package_of(module: str) -> str:
    return ".".join(module.split(".")[:2])


class _Rule(Contract):
    def faults(self, graph: ImportGraph) -> Iterator[str]:
        raise NotImplementedError

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        faults = sorted(set(self.faults(graph)))
        return ContractCheck(kept=not faults, metadata={"faults": faults})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for fault in check.metadata["faults"]:
            output.print_error(fault, bold=False)
        output.new_line()


class OnlyThroughDoors(_Rule):
    more_doors = fields.SetField(subfield=fields.StringField())

    def faults(self, graph: ImportGraph) -> Iterator[str]:
        for importer in graph.modules:
            for imported in graph.find_modules_directly_imported_by(importer):
                package = package_of(imported)
                doors = {package, f"{package}.internal", *self.more_doors}
                if package != package_of(importer) and imported not in doors:
                    yield f"{importer} -> {imported}"


class NoForeignPrivateAttributes(_Rule):
    """By name, as types are not known here: a package may not read a private name that only others define."""

    allowed = fields.SetField(subfield=fields.StringField())

    def faults(self, graph: ImportGraph) -> Iterator[str]:
        owners, reads = defaultdict(set), []
        for path in ROOT.glob("detectval/**/*.py"):
            package = path.relative_to(ROOT).parts[1]
            for node in ast.walk(ast.parse(path.read_bytes())):
                match node:
                    case (
                        ast.FunctionDef(name=name)
                        | ast.Name(id=name, ctx=ast.Store())
                        | ast.Attribute(attr=name, value=ast.Name(id="self" | "cls"))
                    ):
                        owners[name].add(package)
                    case ast.Attribute(attr=name) if name.startswith("_") and not name.startswith("__"):
                        reads.append((package, name, f"{path.relative_to(ROOT)}:{node.lineno}"))
        for package, name, place in reads:
            if owners[name] and package not in owners[name] and name not in self.allowed:
                yield f"{place} reads {name}, of {' or '.join(sorted(owners[name]))}"


class NoCyclesOfFiles(_Rule):
    def faults(self, graph: ImportGraph) -> Iterator[str]:
        imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
        while True:
            try:
                graphlib.TopologicalSorter(imports).prepare()
                return
            except graphlib.CycleError as error:
                cycle = error.args[1][::-1]
                yield " -> ".join(cycle)
                imports[cycle[0]].remove(cycle[1])
