import csv
import io
import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocall import InputError
from protocall.domain.catalogue import Catalogue
from protocall.ehr.rows import Layout, Problems, read_history
from protocall.ehr.writing import write_table

CLEAN = """\
order_id,reason,procedure,protocol,confirmed_at
007,"céphalée; 3 cm mass, r/o bleed",CT head,head,2027-01-04 09:30
008,"two
lines",NA,None,2027-01-25 14:00
"""


def read(content, layout=None):
    Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    rows = list(
        read_history(Path("t.csv"), layout or Layout(), Catalogue(), problems := Problems())
    )
    return SimpleNamespace(
        usable=rows, problems={cause: lines for (_, cause), lines in problems.places.items()}
    )


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.active.append(["Exported today"])
    for rows in sheets:
        sheet = book.create_sheet()
        for cells in rows:
            sheet.append(cells)
        for [cell] in sheet.iter_rows(max_col=1):
            cell.number_format = "000"
    book.save(out := io.BytesIO())
    return out.getvalue()


HEADER, *BODY = csv.reader(io.StringIO(CLEAN))
TYPED = [HEADER, *([int(r[0]), *r[1:4], datetime.fromisoformat(r[4])] for r in BODY)]


def separated(separator):
    csv.writer(out := io.StringIO(), delimiter=separator).writerows(csv.reader(io.StringIO(CLEAN)))
    return out.getvalue()


def test_ids_keep_their_zeros_and_text_stays_text():
    first, second = read(CLEAN).usable
    assert (first.order_id, first.reason) == ("007", "céphalée; 3 cm mass, r/o bleed")
    assert first.confirmed_at == datetime(2027, 1, 4, 9, 30, tzinfo=UTC)
    assert (second.reason, second.procedure, second.protocol) == ("two\nlines", "NA", "None")


VARIANTS = {
    "xlsx": workbook([["A title"], [], *TYPED]),
    "json lines": "\n\n".join(json.dumps(dict(zip(HEADER, cells, strict=True))) for cells in BODY),
    "json array": json.dumps([dict(zip(HEADER, cells, strict=True)) for cells in BODY], indent=1),
    "excel days": CLEAN.replace("2027-01-04 09:30", "46391.395833").replace(
        "2027-01-25 14:00", "46412.583333"
    ),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": separated("\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": 'Exam\n"Made" today, by the RIS\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n008", "\n\n,,,,\n008") + ",,,,\n",
    "repeated header": CLEAN.replace("\n008", f"\n{CLEAN.splitlines()[0]}\n008"),
    "usual headers": CLEAN.replace(
        "order_id,reason,procedure,protocol", " ACCESSION ,Reason for Exam,exam,Label"
    ),
    "day first": CLEAN.replace("2027-01-04", "04/01/2027").replace("2027-01-25", "25/01/2027"),
    "month first": CLEAN.replace("2027-01-04", "1/4/27").replace(
        "2027-01-25 14:00", "1/25/27 2:00 PM"
    ),
    "month names": CLEAN.replace("2027-01-04", "4-Jan-2027").replace(
        "2027-01-25", "25 January 2027"
    ),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Accession,Reason,Exam\n1,a,b\n",
            r"no label column \(found: Accession, Reason, Exam\). Name it with --label",
        ),
        ("protocol,notes\na,b\n", "no reason, procedure or text column"),
        ("SECRET text,stone\n", "no reason, procedure or text column. Name"),
        (
            "Indication,Reason for Exam,label\na,b,c\n",
            "could each be reason. Name it with --reason",
        ),
        ("text,label,date\na,b,03/04/2027\n", "--date-order"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81\x8d", "neither xlsx nor text"),
        (b"PK\x03\x04 cut short", "cannot be read as xlsx"),
        (workbook(TYPED, TYPED), "Name one with --sheet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_file_that_is_ambiguous_or_broken_gets_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous():
    layout = Layout({"reason": "why", "protocol": "Exam"}, "day")
    [row] = read("Why,Exam,Date\na,b,03/04/2027\n", layout).usable
    assert (row.reason, row.procedure, row.protocol, row.confirmed_at.month) == ("a", "", "b", 4)


def test_unusable_rows_are_named_by_line():
    rows = read("text,label,date\ngood,a,\n,a,\nno label,,\nun,quoted,a,b\ntext,a,March\n")
    assert len(rows.usable) == 1
    assert list(rows.problems.values()) == [[3], [4], [5], [6]]


def test_a_stray_quote_costs_only_its_own_line():
    rows = read('text,label\n"open,a\n5" mass,b\n"said" so,c\n"fine, too",d\n"open,e\nlast,f\n')
    assert [row.protocol for row in rows.usable] == ["b", "c", "d", "f"]
    assert rows.problems == {"a quote is not closed": [2, 6]}


def test_rows_without_ids_get_distinct_ones_that_do_not_depend_on_their_place():
    ids = [
        {r.order_id for r in read(f"text,label\n{rows}").usable}
        for rows in ("a,x\na,x\nb,y", "b,y\na,x\na,x")
    ]
    assert ids[0] == ids[1]
    assert len(ids[0]) == 3


@given(
    st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1)
    .map(str.strip)
    .filter(bool)
)
def test_any_text_survives_a_table(text):
    csv.writer(out := io.StringIO()).writerows([["text", "label"], [text, "a"]])
    assert read(out.getvalue()).usable[0].text == text


def test_a_sheet_can_be_named():
    assert len(read(workbook(TYPED, TYPED[:2]), Layout(sheet="Sheet2")).usable) == 1


@pytest.mark.parametrize(
    ("cells", "facts"),
    [
        ("061Y;>60;Yes", {"age": 61, "egfr": 60, "pregnant": True}),
        ("6 months;44,5;N", {"age": 0.5, "egfr": 44.5, "pregnant": False}),
        ("NA;<60;unknown", {}),
    ],
)
def test_patient_facts_are_read_as_exports_write_them(cells, facts):
    [row] = read(f"text;label;age;eGFR;Pregnant\na;b;{cells}\n").usable
    assert (row.patient.model_dump(exclude_none=True) if row.patient else {}) == facts


def test_a_bad_json_line_costs_only_itself():
    rows = read(
        '# text\n{"text": "a", "label": "x", "order_id": 7}\n'
        '{oops\n[1]\n{"text": ["a"], "label": "x"}\n'
    )
    assert [row.order_id for row in rows.usable] == ["7"]
    assert list(rows.problems.values()) == [[1, 3], [4], [5]]


def test_tables_that_we_write_keep_a_formula_as_text():
    for name in ("out.xlsx", "out.csv"):
        write_table(Path(name), [{"reason": "=1+1", "confidence": 0.5}])
    text, number = openpyxl.load_workbook("out.xlsx").active[2]
    assert (text.value, text.data_type, number.value) == ("=1+1", "s", 0.5)
    assert Path("out.csv").read_text("utf-8-sig").splitlines()[1] == "'=1+1,0.5"
