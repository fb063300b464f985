"""HL7 v2 as it is really sent: messages, segments, escapes and character sets.

The `hl7` package cuts text at an unescaped & or ^, and logs the fields that it cannot unescape.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache

from protocall.domain.errors import InputError
from protocall.ehr.text import decode

LARGEST_MESSAGE = 16 * 2**20
MOST_SEGMENTS = 20_000
# A line that starts with anything else is a line break inside the field before it.
_SEGMENTS = (
    "MSH|SFT|UAC|NTE|EVN|PID|PD1|PRT|ARV|NK1|PV1|PV2|IN[123]|GT1|AL1|IAM|ORC|TQ[12]|OBR|CTD|DG1|"
    "OBX|IPC|SPM|SAC|ROL|FT1|CTI|BLG|ACC|PR1|RQ[D1]|RX[OREC]|OD[ST]|MSA|ERR|DSC|SG[HT]|REL|DEV|"
    "SCH|AI[SGLP]|RGS|TXA|MRG|UB[12]|DB1|DRG|GS[PRC]|OH[1-4]|Z[A-Z0-9]{2}"
)
_CHARSETS = {
    **{f"8859/{part}": f"iso8859_{part}" for part in (2, 3, 4, 5, 6, 7, 8, 9, 15)},
    "UNICODE UTF-8": "utf_8",
    "UNICODE": "utf_8",
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc_kr",
    "BIG-5": "big5",
    "ISO IR87": "iso2022_jp",
}
_FREE_TEXT = {("NTE", 3), ("OBR", 13), ("DG1", 4), ("OBX", 5)}
_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_HEADER = rb"[^\w\s]{6}"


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


class Message:
    def __init__(self, content: bytes) -> None:
        if len(content) > LARGEST_MESSAGE:
            raise InputError(f"the message is over the limit of {LARGEST_MESSAGE} bytes")
        marked = content.lstrip().startswith((codecs.BOM_UTF8, *_BOMS))
        content = _as_bytes(content).strip(b"\x0b\x1c\x1a\r\n\t\0 ").removeprefix(codecs.BOM_UTF8)
        header = read_header(content)
        charset = "UNICODE" if marked else header.part(18).upper()
        codec = (
            _codec(charset)
            if not content.isascii() or b"\x1b" in content
            else _CHARSETS.get(charset)
        )
        try:
            text = content.decode(codec) if codec else decode(content)
        except UnicodeDecodeError as error:
            raise InputError(f"byte {error.start} is not in the character set of MSH-18") from None
        syntax = _syntax(header.syntax.marks, codec)
        lines = _segment_ends(syntax.marks[0]).split(
            re.sub(r"(?:\r\n?|\n)+", "\n", text), MOST_SEGMENTS
        )
        if len(lines) > MOST_SEGMENTS:
            raise InputError(f"the message is over the limit of {MOST_SEGMENTS} segments")
        self.segments = [Segment(line, syntax) for line in lines]
        self.header = self.segments[0]


def read_header(content: bytes) -> Segment:
    """Enough to answer a message that cannot be read in full."""
    found = re.match(
        rb"(?:\xef\xbb\xbf|[\s\x0b])*(MSH([^\w\s])([^\w\s]{4,5})\2[^\r\n]*)", content[:4096]
    )
    marks = (found[2] + found[3][:4]).decode("latin_1") if found else ""
    if not found or len(set(marks)) < 5:
        raise InputError("the message does not start with an MSH segment and its separators")
    return Segment(decode(found[1]), _syntax(marks, None))


def split_file(content: bytes) -> Iterator[bytes]:
    """The messages of a file, without any framing bytes or batch segments."""
    transcoded = content.startswith((codecs.BOM_UTF8, *_BOMS))
    content = re.sub(rb"[\x0b\x1c]|\xef\xbb\xbf(?=MSH|[FB]HS)", b"\r", _as_bytes(content))
    content = re.sub(
        rb"(?<![^\r\n])[FB](?:HS[^\w\s][^\r\n]*|TS(?:[^\w\s][^\r\n]*)?(?![^\r\n]))", b"", content
    )
    for each in re.split(rb"(?<![^\r\n])[ \t]*(?=MSH" + _HEADER + rb")", content):
        if each.strip(b"\x1a\r\n\t\0 "):
            yield codecs.BOM_UTF8 * transcoded + each


def _as_bytes(content: bytes) -> bytes:
    return decode(content).encode() if content.startswith(_BOMS) else content


def _codec(charset: str) -> str | None:
    # Senders that name these defaults send Windows-1252 and UTF-8 under them.
    if charset in ("", "ASCII", "8859/1"):
        return None
    try:
        codec = _CHARSETS.get(charset, charset)
        "a".encode(codec)
    except (LookupError, ValueError):
        raise InputError("MSH-18 names a character set that is not supported") from None
    return codec


def _is_prose(component: str) -> bool:
    """As against the name of a coding system, such as I10, 99LOCAL or an OID."""
    system = re.fullmatch(
        r'|""|(?i:l|local)|[A-Z][\w.-]*|99\w*|\d+(\.\d+){2,}|ICD.{1,6}|SNOMED.{1,3}|\w+:\S+',
        component,
    )
    return not system


_syntax = lru_cache(64)(Syntax)


@lru_cache(8)
def _segment_ends(bar: str) -> re.Pattern[str]:
    # A name alone on its line is a segment only if it has a digit: PID is also a disease.
    return re.compile(
        rf"\n[ \t]*(?=(?:{_SEGMENTS}){re.escape(bar)}|(?=..\d)(?:{_SEGMENTS})(?:\n|$))"
    )
