"""The orders in a file of any kind: a table, HL7 v2 or FHIR. Its content says which."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from protocall.domain.errors import InputError
from protocall.domain.gateway import Hl7Settings
from protocall.domain.orders import Order
from protocall.ehr import fhir_syntax
from protocall.ehr.fhir_orders import read_resource
from protocall.ehr.hl7_messages import Message, split_file
from protocall.ehr.hl7_orders import read_message
from protocall.ehr.rows import Layout, Problems, table_orders
from protocall.ehr.text import decode, read_file


def read_orders(
    path: Path, layout: Layout, hl7: Hl7Settings, problems: Problems
) -> Iterator[Order]:
    content = read_file(path)
    start = decode(content[: 2**16])
    if re.match(r"[\s\x0b]*(MSH|FHS|BHS)[^\w\s]{5}", start):
        return _each(
            "message",
            split_file(content),
            lambda each: read_message(Message(each), hl7).orders,
            problems,
        )
    if re.match(r"\s*<", start) or (re.match(r"\s*\{", start) and '"resourceType"' in start):
        one_per_line = len(re.findall(r"(?m)^\{.*\}\s*$", start)) > 1
        resources = filter(bytes.strip, content.splitlines()) if one_per_line else [content]
        return _each(
            "resource", resources, lambda each: read_resource(fhir_syntax.parse(each)), problems
        )
    return table_orders(path, content, layout, problems)


def _each(
    unit: str, items: Iterable[bytes], read: Callable[[bytes], list[Order]], problems: Problems
) -> Iterator[Order]:
    for number, item in enumerate(items, start=1):
        try:
            yield from read(item)
        except InputError as error:
            problems.add(unit, number, error)
