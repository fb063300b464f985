from pathlib import Path

import pytest

from protocall import Settings, SettingsError


def test_flags_beat_variables_which_beat_the_file(monkeypatch):
    Path("protocall.toml").write_text(
        'method = "mis"\nwindow = 5\nvotes = 3\n[holds]\nmin_egfr = 30\n'
    )
    monkeypatch.setenv("PROTOCALL_WINDOW", "6")
    monkeypatch.setenv("PROTOCALL_METHOD", "borda")
    monkeypatch.setenv("PROTOCALL_HOLDS__ADULT_AGE", "16")
    settings = Settings.load(method="iea")
    assert (settings.method, settings.window, settings.votes) == ("iea", 6, 3)
    assert (settings.holds.min_egfr, settings.holds.adult_age) == (30, 16)


def test_a_preset_flag_beats_the_files_views():
    Path("protocall.toml").write_text('[[views]]\nname = "only"\nencoder = "word"\n')
    assert [view.name for view in Settings.load().chosen_views] == ["only"]
    assert len(Settings.load(preset="lexical").chosen_views) == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("metod = 'mis'", "metod: unknown setting"),
        ("[holds]\negfr = 1", "holds.egfr: unknown setting"),
        ("method = 'best'", "'kernel', 'mis'"),
        ("winner = 'vote'", "applies to the methods"),
        ("[[views]]\nname = 'v'\nencoder = 'word'\nprompt = '{mrn}'", "a prompt must hold"),
        ("method = ", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(content, cause):
    Path("protocall.toml").write_text(content)
    with pytest.raises(SettingsError, match=cause):
        Settings.load()


def test_an_unknown_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("PROTOCALL_KAFAK", "localhost:9092")
    with pytest.raises(SettingsError, match="PROTOCALL_KAFAK"):
        Settings.load()


def test_the_redis_password_is_not_shown():
    assert "hunter2" not in repr(Settings(redis="redis://:hunter2@localhost"))
