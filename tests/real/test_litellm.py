"""The LiteLLM proxy, in front of the fake server."""

import json

import pytest
from starlette.responses import JSONResponse

from tests.fake.core import KEY, PRICE_IN, PRICE_OUT
from tests.real.servers import installed, started

pytestmark = pytest.mark.timeout(900)

MAKERS = {"openai": "gpt-6-luna", "anthropic": "claude-haiku-5-5", "gemini": "gemini-3.5-flash-lite"}
# Otherwise it downloads these tables when it starts.
TABLES = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
GATEWAY_KEY = "sk-gateway-0123456789abcdef"


@pytest.fixture(scope="module")
def proxy(_fake_server, tmp_path_factory):
    program, folder = installed("litellm/bin/litellm"), tmp_path_factory.mktemp("litellm")

    def deployment(name, maker, **more):
        base = _fake_server.url + {"openai": "/v1", "gemini": "/v1beta"}.get(maker, "")
        behind = {"model": f"{maker}/{MAKERS[maker]}", "api_base": base, "api_key": KEY}
        return {"model_name": name, "litellm_params": behind | more}

    # The fake's own prices, which are above the listed ones.
    dear = {"input_cost_per_token": PRICE_IN / 1e6, "output_cost_per_token": PRICE_OUT / 1e6}
    models = [*(deployment(model, maker) for maker, model in MAKERS.items()), deployment("lab-eval", "openai", **dear)]
    config = {
        "model_list": models,
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        "general_settings": {"master_key": GATEWAY_KEY},
    }
    # JSON is YAML.
    (folder / "config.yaml").write_text(json.dumps(config))
    command = [program, "--config", folder / "config.yaml", "--telemetry", "False"]
    offline = {f"LITELLM_LOCAL_{table}": "True" for table in TABLES} | {"NO_PROXY": "127.0.0.1", "PYTHONPATH": ""}
    with started(command, folder / "log", offline, health="/health/liveliness") as url:
        yield url


@pytest.fixture
def demo(cli, proxy, fake, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", GATEWAY_KEY)
    fake.server = "gateway"

    def call(provider, model, *words, expect=0):
        aim = ["--provider", provider, "--base-url", proxy, "--model", model, "--key-env", "GATEWAY_KEY"]
        return cli("run", *aim, "--benchmark", "demo", "--json", *words, expect=expect)

    return call


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("by_chat", [True, False])
def test_the_demo_runs_without_a_false_stop(demo, fake, maker, by_chat):
    done = demo("chat" if by_chat else maker, MAKERS[maker])
    assert (done.json["counts"]["answered"], done.json["stopped"], len(fake.served)) == (12, None, 12)
    assert all(seen.pictures for seen in fake.served)


@pytest.mark.parametrize(
    ("provider", "maker"), [*(("chat", maker) for maker in MAKERS), ("anthropic", "anthropic"), ("anthropic", "gemini")]
)
def test_a_reply_that_is_cut_behind_it_is_never_scored(demo, fake, provider, maker):
    fake.model = lambda seen: "The answer is not A, but B"
    fake.fault = lambda seen: "stream-cut" if seen.body.get("stream") or "stream" in fake.paths[-1] else "cut-off"
    rows = demo(provider, MAKERS[maker], "--limit", 1, "--attempts", 2, "--yes", expect=3).rows
    assert ([row["status"] for row in rows], len(fake.served)) == (["failed"], 2)


def test_its_charge_is_counted_and_its_name_for_a_model_is_no_other_model(demo, fake):
    done = demo("chat", MAKERS["openai"], "--deployment", "lab-eval")
    assert sum(row["cost_usd"] for row in done.rows) == pytest.approx(fake.bill)
    assert "lab-eval" not in done.err + str(done.json["notes"])


def test_a_spent_account_and_an_unknown_model_stop_the_run_at_once(demo, fake):
    spent = {"message": "You exceeded your current quota.", "type": "insufficient_quota", "code": "insufficient_quota"}
    fake.fault = lambda seen: JSONResponse({"error": spent}, 429)
    done = demo("chat", MAKERS["openai"], expect=3)
    assert (done.json["stopped"]["cause"], done.json["counts"]["failed"]) == ("quota", 0)
    assert "Invalid model name" in demo("chat", "gpt-6-sol", expect=2).err


def test_claude_is_told_not_to_think(demo, fake):
    demo("chat", MAKERS["anthropic"], "--effort", "none", "--limit", 1)
    assert fake.served[0].body["thinking"] == {"type": "disabled"}
