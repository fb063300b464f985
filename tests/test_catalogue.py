from pathlib import Path

import pytest
from helpers import ask, row, taught

from protocall import InputError

CATALOGUE = """\
Protocol,Code,Description,Modality,Contrast,Retired,Replaced-by
CT head,H1,head injury or bleed,CT,no,,
MR brain,B1,seizure or memory loss,MRI,no,,
CT liver,L2,cirrhosis and liver tumours,CT,yes,,
CT liver 2019,L1,,CT,yes,yes,L2
CT pelvimetry,P1,pelvic measurements,CT,no,yes,
"""


@pytest.fixture
def catalogue():
    Path("catalogue.csv").write_text(CATALOGUE)
    return "catalogue.csv"


@pytest.mark.parametrize("method", ["kernel", "mis", "iea"])
def test_descriptions_give_a_cold_start(catalogue, method):
    classifier = taught([], catalogue=catalogue, preset="default", method=method)
    assert ask(classifier, "hepatic tumour in cirrhosis").protocol == "CT liver"
    assert ask(classifier, "first seizure", procedure="MR BRAIN").protocol == "MR brain"


def test_a_protocol_of_another_modality_is_never_given(catalogue):
    rows = [row(n, "headache", "CT head", n) for n in range(20)]
    suggestion = ask(taught(rows, catalogue=catalogue), "headache", modality="mri")
    assert [each.protocol for each in suggestion.candidates] == ["MR brain"]
    assert ask(taught(rows, catalogue=catalogue), "headache", modality="US").status == "abstain"


def test_a_retired_protocol_is_never_given_and_lends_the_runner_up_no_confidence(catalogue):
    suggestion = ask(taught([row(1, "breech", "CT pelvimetry")], catalogue=catalogue), "breech")
    assert "CT pelvimetry" not in {each.protocol for each in suggestion.candidates}
    assert suggestion.confidence < 0.2


def test_a_replaced_protocols_precedents_teach_its_successor(catalogue):
    assert (
        ask(taught([row(1, "hcc", "ct liver 2019")], catalogue=catalogue), "hcc").protocol
        == "CT liver"
    )


def test_a_code_stands_for_its_protocol(catalogue):
    assert ask(taught([row(1, "fall", "h1")], catalogue=catalogue), "fall").protocol == "CT head"


def test_a_misspelt_protocol_is_refused_with_a_hint(catalogue):
    with pytest.raises(InputError, match=r"not in the catalogue. Did you mean 'CT liver'"):
        taught([row(1, "hcc", "CT livre")], catalogue=catalogue)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("a,,\nA,,", "more than one protocol"),
        ("a,b,", "not listed"),
        ("a,b,\nb,a,", "circle"),
        ("a,,maybe", "line 2: contrast"),
        ("", "lists no protocol"),
    ],
)
def test_a_faulty_catalogue_is_refused(lines, cause):
    Path("bad.csv").write_text(f"protocol,replaced_by,contrast\n{lines}\n")
    with pytest.raises(InputError, match=cause):
        taught([], catalogue="bad.csv")
