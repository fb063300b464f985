"""An HL7 v2 segment as it is really sent: its fields, their escapes, and unescaped separators.

The `hl7` package cuts text at an unescaped & or ^, and logs the fields that it cannot unescape.
"""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property

from protocall.ehr.text import decode

_FREE_TEXT = {("NTE", 3), ("OBR", 13), ("DG1", 4), ("OBX", 5)}


@dataclass(frozen=True)
class Syntax:
    """A message's separators and character set."""

    marks: str = "|^~\\&"
    codec: str | None = "utf_8"

    @cached_property
    def _escapes(self) -> re.Pattern[str]:
        mark = re.escape(self.marks[3])
        formatting = r"\.(?:br|ce|fi|nf|(?:sp|sk|in|ti) ?[+-]?\d{0,3})"
        return re.compile(
            rf"((?:{mark}X(?:[0-9A-Fa-f]{{2}})+{mark})+)|{mark}([FSRETHN]|{formatting}){mark}"
        )

    @cached_property
    def _escaped(self) -> dict[int, str]:
        mark = self.marks[3]
        table = {
            ord(each): f"{mark}{name}{mark}" for each, name in zip(self.marks, "FSRET", strict=True)
        }
        return table | {code: f"{mark}X{code:02X}{mark}" for code in range(32)}

    def unescape(self, raw: str) -> str:
        """A backslash that starts no known escape, as in r\\o, is text."""
        if raw == '""':
            return ""
        return self._escapes.sub(self._unescaped, raw) if self.marks[3] in raw else raw

    def escape(self, text: str) -> str:
        mark = self.marks[3]
        return f"{mark}X2222{mark}" if text == '""' else text.translate(self._escaped)

    def _unescaped(self, match: re.Match[str]) -> str:
        if match[1]:
            content = bytes.fromhex(re.sub("[^0-9A-Fa-f]", "", match[1]))
            return content.decode(self.codec, "replace") if self.codec else decode(content)
        if match[2] in "FSRET":
            return self.marks["FSRET".index(match[2])]
        return {".br": "\n", ".sp": "\n", ".ce": "\n", ".sk": " "}.get(match[2][:3], "")


class Segment:
    def __init__(self, line: str, syntax: Syntax) -> None:
        self.syntax, self.fields = syntax, line.split(syntax.marks[0])
        self.name = self.fields[0]
        if self.name == "MSH":  # MSH-1 is the separator itself.
            self.fields.insert(1, syntax.marks[0])

    def raw(self, field: int) -> str:
        return self.fields[field] if field < len(self.fields) else ""

    def part(self, field: int, component: int = 1) -> str:
        """A component of the field's first repeat."""
        return next(iter(self.parts(field, component)), "")

    def parts(self, field: int, component: int = 1) -> list[str]:
        """That component of every repeat that has it."""
        caret, tilde = self.syntax.marks[1], self.syntax.marks[2]
        repeats = (each.split(caret) for each in self.raw(field).split(tilde))
        found = (
            self.syntax.unescape(each[component - 1]).strip()
            for each in repeats
            if component <= len(each)
        )
        return list(filter(None, found))

    def texts(self, field: int) -> list[str]:
        """The words of each repeat, with any separators that the sender left unescaped in them."""
        repeats = self._repeats(self.raw(field))
        if (self.name, field) not in _FREE_TEXT:
            repeats = [
                self._words(each, coded=(self.name, field) != ("OBR", 31)) for each in repeats
            ]
        return list(filter(None, map(self.syntax.unescape, repeats)))

    def moment(self, field: int) -> datetime | None:
        """UTC, unless it gives an offset."""
        found = re.fullmatch(r"(\d{4}(?:\d\d){0,5})(?:\.\d+)?([+-]\d{4})?", self.part(field))
        try:
            digits = found[1] + "00000101000000"[len(found[1]) :] if found else ""
            zone = (found and found[2]) or "+0000"
            return datetime.strptime(digits + zone, "%Y%m%d%H%M%S%z").astimezone(UTC)
        except (ValueError, OverflowError):
            return None

    def day(self, field: int) -> date | None:
        """The sender's own day, whatever its offset."""
        try:
            return date.fromisoformat((self.part(field)[:8] + "0101")[:8])
        except ValueError:
            return None

    def _repeats(self, raw: str) -> list[str]:
        """A tilde that opens a word, or stands before a plain number, means "about"."""
        caret, tilde = self.syntax.marks[1], self.syntax.marks[2]
        repeats: list[list[str]] = []
        for piece in raw.split(tilde):
            before = repeats[-1][-1] if repeats else None
            number = piece.lstrip()[:1].isdigit()
            opens = before is not None and (
                before[-1:] in (" ", "(") or (number and before[-1:] in ("", caret))
            )
            if repeats and (opens or (number and caret not in piece)):
                repeats[-1].append(piece)
            else:
                repeats.append([piece])
        return [tilde.join(each) for each in repeats]

    def _words(self, repeat: str, coded: bool) -> str:
        """The text of code^text^system, where the text may hold a ^ itself, as in `3 cm^2`."""
        caret = self.syntax.marks[1]
        parts = repeat.split(caret)
        if len(parts) == 1 or parts[1] in ("", '""'):
            return parts[0]
        # With components 4 to 6 there, the third is the system, and the protocol follows it.
        end = 2
        while (
            end < len(parts)
            and not (coded and len(parts) > 4)
            and _is_prose(parts[end].replace("\n", ""))
        ):
            end += 1
        power = parts[1][0].isdigit() and re.search(r"(10|[cm]?m)$", parts[0]) and end == len(parts)
        starts_in_prose = not coded and (" " in parts[0].strip() or power)
        return caret.join(parts[0 if starts_in_prose else 1 : end])


def _is_prose(component: str) -> bool:
    """As against the name of a coding system, such as I10, 99LOCAL or an OID."""
    system = re.fullmatch(
        r'|""|(?i:l|local)|[A-Z][\w.-]*|99\w*|\d+(\.\d+){2,}|ICD.{1,6}|SNOMED.{1,3}|\w+:\S+',
        component,
    )
    return not system
