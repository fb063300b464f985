"""FHIR resources as plain data, from and to JSON and XML."""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any
from xml.etree.ElementTree import Element, ParseError, SubElement, TreeBuilder, tostring

import orjson
from dateutil.parser import isoparse
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from protocall.domain.errors import InputError
from protocall.ehr.text import decode

NAMESPACE = "http://hl7.org/fhir"
DEEPEST = 64
Resource = dict[str, Any]


def parse(content: bytes) -> Resource:
    text = decode(content).lstrip()
    try:
        resource = _from_xml(text) if text.startswith("<") else orjson.loads(text)
    except DefusedXmlException:
        raise InputError("XML with a DOCTYPE or entities is refused") from None
    except ParseError as error:
        raise InputError(f"not valid XML, at line {error.position[0]}") from None
    except orjson.JSONDecodeError as error:
        raise InputError(f"not valid JSON or nested too deeply, at line {error.lineno}") from None
    if not isinstance(resource, dict) or not isinstance(resource.get("resourceType"), str):
        raise InputError("not a FHIR resource: it has no resourceType")
    return resource


def every(node: Any, path: str) -> Iterator[Any]:
    """All that a dotted path leads to. XML cannot show which elements are lists, so any may be."""
    step, _, rest = path.partition(".")
    found = node.get(step) if isinstance(node, dict) else None
    for each in found if isinstance(found, list) else [found]:
        if each is not None:
            yield from every(each, rest) if rest else [each]


def strings(node: Any, *paths: str) -> list[str]:
    found = (
        each for path in paths for each in every(node, path) if not isinstance(each, dict | list)
    )
    return [
        text
        for each in found
        if (text := str(each).lower() if isinstance(each, bool) else str(each).strip())
    ]


def first(node: Any, *paths: str) -> str:
    return next(iter(strings(node, *paths)), "")


def kind(resource: Resource) -> str:
    return first(resource, "resourceType")


def moment(text: str) -> datetime | None:
    try:
        found = isoparse(text)
    except (ValueError, OverflowError):
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def day(text: str) -> date | None:
    found = moment(text)
    return found.date() if found else None


def to_xml(resource: Resource) -> bytes:
    root = Element(resource["resourceType"], xmlns=NAMESPACE)
    _fill(root, {name: value for name, value in resource.items() if name != "resourceType"})
    return bytes(tostring(root, encoding="utf-8"))


def _fill(parent: Element, node: Resource) -> None:
    for name in node:
        for each in every(node, name):
            if name == "url":
                parent.set(name, each)
            elif isinstance(each, dict):
                _fill(SubElement(parent, name), each)
            else:
                # XML 1.0 cannot hold most control characters, even escaped.
                SubElement(parent, name, value=str(each).translate(_UNWRITABLE))


_UNWRITABLE = {code: " " for code in [*range(32), 0xFFFE, 0xFFFF] if chr(code) not in "\t\n\r"}


class _ShallowBuilder(TreeBuilder):
    depth = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self.depth += 1
        if self.depth > DEEPEST:
            raise InputError(f"the XML is nested more than {DEEPEST} deep")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self.depth -= 1
        return super().end(tag)


def _from_xml(text: str) -> Any:
    parser = DefusedXMLParser(target=_ShallowBuilder(), forbid_dtd=True)
    parser.feed(text)
    return _plain(parser.close())


def _plain(element: Element) -> Any:
    if "value" in element.attrib:
        return element.attrib["value"]
    name = _name(element)
    node: Resource = {"resourceType": name} if name[:1].isupper() else {}
    for child in element:
        if _name(child)[:1].isupper():  # The element only wraps a resource.
            return _plain(child)
        if _name(child) not in ("div", "resourceType"):
            node.setdefault(_name(child), []).append(_plain(child))
    return node


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
