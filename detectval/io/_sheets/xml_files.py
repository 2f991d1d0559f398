"""XML as labelling tools write it."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element, ParseError

from detectval._files import reading
from detectval.errors import InputError
from detectval.io._disk.source import Source

_FLAGS = {"": False, "0": False, "false": False, "no": False, "unspecified": False}
_FLAGS |= {"1": True, "true": True, "yes": True}
SCORE_NAMES = ("score", "confidence", "conf")


def root_tag(source: Source) -> str:
    """That of the file, or of a folder's first XML file; empty if there is none."""
    sample = source.sample(".xml")
    found = re.search(r"<(?:\w+:)?(\w+)", re.sub(r"(?s)<!--.*?-->", "", sample.head))
    return found[1].lower() if found and sample.suffix == ".xml" else ""


def parse_xml(file: str) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    with reading(file):
        try:
            root: Element = ElementTree.parse(file, forbid_dtd=True).getroot()
        except DefusedXmlException as error:
            raise InputError(f"{file}: has a DOCTYPE, which can declare entities; remove it") from error
        except (ParseError, LookupError, ValueError) as error:
            raise InputError(f"{file}: is not valid XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()  # early labelImg wrote <Difficult>
    return root


def flag(text: str | None, place: str, name: str) -> bool:
    word = (text or "").strip().lower().removesuffix(".0")
    if word not in _FLAGS:
        raise InputError(f"{place}: {name} must be 0 or 1, not {word[:40]!r}")
    return _FLAGS[word]
