"""A rule that import-linter has no contract for. pyproject.toml switches it on."""

from __future__ import annotations

import graphlib

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class NoCyclesOfFiles(Contract):
    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": " -> ".join(error.args[1][::-1])})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check: ContractCheck) -> None:
        output.print_error(check.metadata["cycle"], bold=False)
