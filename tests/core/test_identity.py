"""A new setting must be classed, and changes no stored hash until it is used."""

import json
from dataclasses import fields, make_dataclass

from apieval.core import identity
from apieval.core.call import Call
from apieval.core.config import RENAMED, RunConfig
from apieval.settings.fields import Settings
from tests.conftest import ROOT

STORED = json.loads((ROOT / "tests/formats/1/run/run.json").read_text())["settings"]


def test_every_setting_is_classed_as_changing_the_answer_or_not():
    changing = {item.name for item in fields(RunConfig)} | RENAMED.keys() | identity.ACT_INDIRECTLY
    unclassed = Settings.model_fields.keys() - changing - identity.KEEP_THE_ANSWER
    assert not unclassed, "add each to RunConfig if it can change an answer, and else to identity.KEEP_THE_ANSWER"
    assert not changing & identity.KEEP_THE_ANSWER
    assert Settings.model_fields.keys() >= identity.KEEP_THE_ANSWER | identity.ACT_INDIRECTLY


def test_a_newer_setting_has_the_same_default_in_both_places():
    blank = RunConfig("", "", "")
    newer = (vars(blank).keys() - STORED.keys()) & Settings.model_fields.keys()
    assert {name: getattr(blank, name) for name in newer} == {name: getattr(Settings(), name) for name in newer}


def test_a_newer_field_counts_only_when_it_differs_from_its_default():
    def hashes(config):
        fields = identity.key_fields(identity.request_settings(config), {}, Call("q", "?", (), 9))
        return identity.folder_name(config, "/data/mine.jsonl"), identity.cache_key(fields), identity.replay_key(fields)

    later = make_dataclass("Later", [("top_p", float, 1.0)], bases=(RunConfig,), frozen=True)
    first = hashes(RunConfig.from_json(STORED))
    assert first[0] == "demo-vlm-8661c9e7"
    assert hashes(later.from_json(STORED)) == first
    assert not set(hashes(later.from_json(STORED | {"top_p": 0.5}))) & set(first)
