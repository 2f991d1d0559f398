"""XML as labelling tools write it."""

from __future__ import annotations

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from xml.etree.ElementTree import Element, ParseError, fromstring

from defusedxml import DefusedXmlException

from detectval._files import reading, text_encoding
from detectval.errors import InputError
from detectval.formats._format import BoxSource

_DECLARATION = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([-\w]+)""")
_FLAGS = {"": False, "0": False, "false": False, "no": False, "unspecified": False}
_FLAGS |= {"1": True, "true": True, "yes": True}
SCORE_NAMES = ("score", "confidence", "conf")


def root_tag(source: BoxSource) -> str:
    """Return the root tag of the file, or of a folder's first XML file; empty if there is none."""
    sample = source.sample(".xml")
    found = re.search(r"<(?:\w+:)?(\w+)", re.sub(r"(?s)<!--.*?-->", "", sample.head.replace("\0", "")))
    return found[1].lower() if found and sample.suffix == ".xml" else ""


def parse_xml(file: str) -> Element:
    """Parse a file, with all tags in lower case and without their namespaces."""
    with reading(file):
        with open(file, "rb", buffering=0) as stream:
            raw = stream.read()
        encoding = _encoding_of(raw)
        try:
            root = _parse_text(raw.decode(encoding))
        except UnicodeError as error:
            if encoding == text_encoding():
                raise
            raise InputError(
                f"{file}: is not in the encoding {encoding}, as it says; correct its first line ({error})"
            ) from error
        except DefusedXmlException as error:
            raise InputError(f"{file}: has a DOCTYPE, which can declare entities; remove it") from error
        except (ParseError, LookupError, ValueError) as error:
            raise InputError(f"{file}: is not valid XML: {error}") from error
    tags = "".join([element.tag for element in root.iter()])
    if tags != tags.lower() or "}" in tags:  # early labelImg wrote <Difficult>
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _parse_text(text: str) -> Element:
    """Parse XML, and refuse a DOCTYPE. Only a text that may have one needs the slow, guarded parser."""
    if "<!DOCTYPE" not in text and "\0" not in text:  # between zero bytes, Expat would find UTF-16
        return fromstring(text)
    from defusedxml import ElementTree

    root: Element = ElementTree.fromstring(text, forbid_dtd=True)
    return root


def _encoding_of(raw: bytes) -> str:
    """Return the encoding that the file declares, unless that is XML's default. Expat knows too few."""
    if raw.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return "utf-16"
    declared = _DECLARATION.match(raw)
    return (
        declared[1].decode() if declared and not declared[1].lower().startswith(b"utf") else text_encoding()
    )


def parse_flag(text: str | None, place: str, name: str) -> bool:
    """Return the truth value of a text such as `1` or `false`, or fail."""
    word = (text or "").strip().lower().removesuffix(".0")
    if word not in _FLAGS:
        raise InputError(f"{place}: {name} must be 0 or 1, not {word[:40]!r}")
    return _FLAGS[word]
