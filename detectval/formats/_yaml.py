"""YAML maps. Aliases are shared and merge keys are not expanded, so the file bounds the memory."""

from __future__ import annotations

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from pathlib import Path
from typing import Any

from detectval._files import PathLike, reading, text_encoding
from detectval.errors import InputError

NO_VALUE = ("", "null", "~")


def read_yaml_as_text(path: PathLike) -> dict[str, Any]:
    """Return a YAML map whose values all stay text, so that a class may be called `no` and an image `010`."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            content = super().construct_mapping(node, deep)
            if len(content) < len(node.value):
                repeated = Counter(key.value for key, _ in node.value).most_common(1)[0][0]
                line = max(key.start_mark.line for key, _ in node.value if key.value == repeated) + 1
                raise InputError(f"{path}: line {line}: {repeated[:40]!r} is given twice; remove one")
            return content

    return _read_map(path, Loader)


def read_typed_yaml(path: PathLike) -> dict[str, Any]:
    """Return a YAML map with numbers and flags, for files that programs write and quote rightly."""
    import yaml

    class Loader(yaml.SafeLoader):
        def flatten_mapping(self, node: Any) -> None:
            """Leave a merge key as it is, so that it is refused as unknown."""

    return _read_map(path, Loader)


def _read_map(path: PathLike, loader: Any) -> dict[str, Any]:
    import yaml

    try:
        with reading(path):
            raw = Path(path).read_bytes()
            # YAML itself allows UTF-16, with a byte order mark.
            text = raw if raw.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else raw.decode(text_encoding())
        content = yaml.load(text, loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: must be a YAML map of `name: value` lines")
    return content
