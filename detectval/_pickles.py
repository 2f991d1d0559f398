"""Opens the pickles of release 0.1.0, which name private modules that have since moved.

Importing one of those modules gives stand-ins, which take the old state and turn into today's classes. Later
pickles name only public classes. Nothing is imported here until a pickle asks for it.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, ClassVar


def _today(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"detectval.{module}"), name)


class _Leftover:
    """Holds the fields of something that is computed anew."""

    def __new__(cls, *fields_of_a_named_tuple: Any) -> Any:
        return super().__new__(cls)


class _StandIn:
    becomes: ClassVar[str]

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore = type(self).restore
        self.__class__ = _today(self.becomes)  # in place, as the rest of the pickle already refers to it
        restore(self, state)

    @staticmethod
    def restore(value: Any, state: dict[str, Any]) -> None:
        raise NotImplementedError


class _Detections(_StandIn):
    becomes = "data.Detections"

    @staticmethod
    def restore(value: Any, state: dict[str, Any]) -> None:
        if (counts := state.pop("keypoint_counts", None)) is not None:
            state["keypoints"] = _today("_shapes.Keypoints")(state["keypoints"], counts)
        origin = state.pop("_origin", None)
        pose_numbers = getattr(state.get("images"), "keypoint_values", 0)
        each = 2 if pose_numbers % 3 else 3  # only their total was kept
        state["origin"] = _today("data._origin.Origin")(
            state.pop("_read_as", "xywh"),
            **(vars(origin) if origin else {}),
            keypoint_count=pose_numbers // each,
            keypoint_values=each,
        )
        value.__setstate__(state)


class _GroundTruth(_Detections):
    becomes = "data.GroundTruth"


class _Evaluation(_StandIn):
    becomes = "detection.Evaluation"

    @staticmethod
    def restore(value: Any, state: dict[str, Any]) -> None:
        table = state["_table"]
        inputs = {"truth": table.scope.truth, "detections": table.scope.detections}
        kept = {name: state[name] for name in ("score_threshold", "warnings")}
        value.__setstate__(
            {"version": 1, "rules": vars(table.rules), "subsets": state["_subsets"]} | inputs | kept
        )


class _TruthFile(_StandIn):
    becomes = "compat._dataset.TruthFile"

    @staticmethod
    def restore(value: Any, state: dict[str, Any]) -> None:
        value.__init__(state["content"], state["header"])


class _ResultsFile(_TruthFile):
    becomes = "compat._dataset.ResultsFile"


# By old module and name: a stand-in, or the class of today that takes the old state as it is.
_MOVED: dict[str, dict[str, type | str]] = {
    "compat._coco": {"COCO": "compat.COCO"},
    "compat._unparsed": {"TruthFile": _TruthFile, "ResultsFile": _ResultsFile},
    "data._boxes": {"GroundTruth": _GroundTruth, "Detections": _Detections},
    "data._catalogues": {"Images": "data.Images", "Classes": "data.Classes"},
    "detection._keypoints": {
        "CountedTruth": _GroundTruth,
        "KeypointSimilarity": _Leftover,
        "_Poses": _Leftover,
    },
    "detection._masks": {"MaskIoU": _Leftover},
    "detection._match": {"match": _Leftover},
    "detection._result": {"Evaluation": _Evaluation, "ClassResult": "detection.ClassResult"},
    "detection._rules": {"Rules": _Leftover, "AreaRange": "detection._protocols.rules.AreaRange"},
    "detection._summary": {"Summary": _Leftover},
    "detection._table": {"MatchTable": _Leftover},
    "io._image_files": {"FileImages": "data._lists.FileImages"},
    "io._origin": {"Origin": _Leftover, "Numbering": "data._origin.Numbering"},
}


def _moved_from(module: str) -> Callable[[str], Any]:
    """Return the `__getattr__` of an old module."""
    old = module.removeprefix("detectval.")

    def find(name: str) -> Any:
        if (moved := _MOVED.get(old, {}).get(name)) is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return _today(moved) if isinstance(moved, str) else moved

    return find


class MovedModules:
    """The finder and loader of those modules, for the end of `sys.meta_path`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        is_moved = package == "detectval" and module in _MOVED
        return ModuleSpec(name, self) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _moved_from(module.__name__)
