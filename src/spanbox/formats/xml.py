"""XML files, and the elements in them that spanbox only passes on."""

import re
from collections.abc import Container
from html import escape
from itertools import starmap
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from spanbox.core.errors import SpanboxError
from spanbox.io.files import as_text, read_binary
from spanbox.io.numbers import text_of, typed_value

ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # XML has no way to write these
_TAG = re.compile(r"[^\W\d][\w.-]*")
_DEPTH_LIMIT = 20


def parse_xml(path: str) -> Element:
    data = read_binary(path)
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise SpanboxError("declares XML entities, which spanbox does not expand", path)
    try:
        return ElementTree.fromstring(data.lstrip() or b"<annotation/>")
    except ElementTree.ParseError as error:
        as_text(data, path)
        raise SpanboxError(f"the XML is cut off or malformed ({error})", path, error.position[0]) from error
    except (LookupError, ValueError) as error:
        raise SpanboxError(f"{error}; save it as UTF-8", path, 1) from error


def xml_text(root: Element, *, declaration: bool = True) -> str:
    ElementTree.indent(root)
    text = ILLEGAL.sub(" ", ElementTree.tostring(root, "unicode")).replace("\r", "&#13;")
    return '<?xml version="1.0" encoding="utf-8"?>\n' * declaration + text + "\n"


def fields_of(parent: Element, known: Container[str] = (), depth: int = 0) -> dict[str, Any]:
    """The children that are not `known`, as values. A tag that repeats gives a list."""
    values: dict[str, list[Any]] = {}
    for name, text in parent.attrib.items():
        values[name] = [typed_value(text)]
    for element in parent:
        if element.tag not in known:
            nested = (len(element) or element.attrib) and depth < _DEPTH_LIMIT
            value = fields_of(element, depth=depth + 1) if nested else typed_value((element.text or "").strip())
            values.setdefault(element.tag, []).append(value)
    if depth and (text := (parent.text or "").strip()):
        values["text"] = [text]
    return {name: own[0] if len(own) == 1 else own for name, own in values.items()}


def is_tag(name: str) -> bool:
    return bool(_TAG.fullmatch(name)) and name.isascii()


def element_text(name: str, value: Any) -> str:
    """The opposite of `fields_of`. What has no such shape is written as JSON."""
    if isinstance(value, list) and len(value) > 1 and all(isinstance(part, dict) for part in value):
        return "".join(element_text(name, part) for part in value)
    if isinstance(value, dict) and value and all(map(is_tag, value)):
        return f"<{name}>{''.join(starmap(element_text, value.items()))}</{name}>"
    return f"<{name}>{escape(text_of(value))}</{name}>"
