"""HL7 v2 messages from bytes: character sets, line ends, and files of many."""

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache

from protocall.domain.errors import InputError
from protocall.ehr.hl7_segments import Segment, Syntax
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
_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_HEADER = rb"[^\w\s]{6}"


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


_syntax = lru_cache(64)(Syntax)


@lru_cache(8)
def _segment_ends(bar: str) -> re.Pattern[str]:
    # A name alone on its line is a segment only if it has a digit: PID is also a disease.
    return re.compile(
        rf"\n[ \t]*(?=(?:{_SEGMENTS}){re.escape(bar)}|(?=..\d)(?:{_SEGMENTS})(?:\n|$))"
    )
