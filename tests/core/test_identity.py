"""A new setting changes no stored hash until it is used."""

import json
from dataclasses import make_dataclass

from apieval.core import identity
from apieval.core.call import Call, one_turn
from apieval.core.config import RunConfig
from tests.conftest import ROOT

STORED = json.loads((ROOT / "tests/formats/1/run/run.json").read_text())["settings"]


def test_a_newer_field_counts_only_when_it_differs_from_its_default():
    def hashes(config):
        fields = identity.key_fields(identity.request_settings(config), {}, Call("q", one_turn("?", ()), 9))
        return identity.folder_name(config, "/data/mine.jsonl"), identity.cache_key(fields), identity.replay_key(fields)

    later = make_dataclass("Later", [("top_p", float, 1.0)], bases=(RunConfig,), frozen=True)
    first = hashes(RunConfig.from_json(STORED))
    assert first[0] == "demo-vlm-8661c9e7"
    assert hashes(later.from_json(STORED)) == first
    assert not set(hashes(later.from_json(STORED | {"top_p": 0.5}))) & set(first)
