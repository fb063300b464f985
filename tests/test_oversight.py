"""Edits to the catalogue, doubted labels and drift."""

from datetime import date, timedelta

import pytest
from helpers import ask, row, taught
from hypothesis import given
from hypothesis import strategies as st

from protocall import InputError
from protocall.domain.catalogue import Catalogue, Entry
from protocall.domain.edits import Edit, edited
from protocall.evaluation.live import Alike, Figures, drift

LISTED = Catalogue(entries=(Entry(protocol="a", code="1", contrast=True), Entry(protocol="b")))
TODAY = date(2027, 3, 1)


def test_a_rename_keeps_the_code_the_facts_and_the_precedents_and_can_be_taken_back():
    there, back = (Edit(action="rename", protocol=a, to=b) for a, b in ("ac", "ca"))
    renamed = edited(LISTED, [there])
    assert renamed.find("1") == Entry(protocol="c", code="1", contrast=True)
    assert ask(taught([row(1, "pain", "a")], catalogue=renamed), "pain").protocol == "c"
    assert edited(LISTED, [there, back]).current("c") == LISTED.find("a")
    with pytest.raises(InputError, match="merge them"):
        Edit(action="rename", protocol="a", to="B").applied(LISTED)


def test_an_edit_does_not_close_a_department_that_has_no_catalogue():
    catalogue = edited(Catalogue(), [Edit(action="retire", protocol="a")])
    classifier = taught([row(1, "pain", "a"), row(2, "cough", "unlisted")], catalogue=catalogue)
    assert [each.protocol for each in ask(classifier, "pain").candidates] == ["unlisted"]


names = st.sampled_from("aAbcd1")
actions = st.sampled_from(["add", "rename", "merge", "retire", "restore"])


@given(st.lists(st.builds(Edit, action=actions, protocol=names, to=names), max_size=8))
def test_no_series_of_edits_orphans_a_protocol(edits):
    catalogue = edited(LISTED, edits)
    assert catalogue.is_closed
    assert all(catalogue.current(name).replaced_by == "" for name in "ab")


def test_a_wrong_label_is_doubted(history):
    wrong = row("wrong", "rule out PE", "CT head unenhanced", procedure="CT ANGIO CHEST")
    doubts = {each.order_id: each.instead for each in taught([*history, wrong]).doubts()}
    assert doubts["wrong"] == "CT pulmonary angiogram"
    assert len(doubts) < len(history) / 10


def days(first, last, right, wrong, audited=False):
    return [
        Alike(TODAY - timedelta(age), "a", chosen, "", audited, False, count)
        for age in range(first, last)
        for chosen, count in (("A", right), ("b", wrong))
    ]


def test_drift_is_a_fall_beyond_chance():
    assert list(drift(days(7, 30, 19, 1) + days(0, 7, 18, 2), TODAY)) == []
    assert list(drift(days(7, 30, 12, 8) + days(0, 7, 20, 0), TODAY)) == []
    warnings = list(drift(days(7, 30, 19, 1) + days(0, 7, 14, 6), TODAY))
    assert warnings[0] == "Agreement with reviewers has fallen from 95% to 70% this week."


def test_precision_is_measured_on_audits_alone():
    overruled = Alike(TODAY, "a", "b", "a", False, False, 3)
    figures = Figures.of([*days(0, 1, 9, 1, audited=True), *days(0, 1, 1, 6), overruled])
    assert (figures.precision, figures.automation, figures.overruled) == ((9, 10), (3, 20), 3)
