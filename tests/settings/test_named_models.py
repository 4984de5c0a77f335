"""Named models, their keys and headers, and the hosts that they reach."""

import asyncio
import json
import os
from pathlib import Path

import pytest
from starlette.responses import JSONResponse, RedirectResponse

import apieval
from apieval import ApievalError, Settings
from apieval_providers.wire.http import add_headers, new_client
from tests.fake.core import KEY, error
from tests.fake.server import running
from tests.specs import resolved

TOKEN, WRITTEN = "team/token-0123456789", "written-out-9876"
HEADERS = f'headers = {{ "X-Team" = "Bearer ${{TEAM_TOKEN}}", "X-Site" = "{WRITTEN}", "X-Room" = "b12" }}'


def name_model(*lines, name="gateway", path="apieval.toml"):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("a") as file:
        file.write("\n".join([f"[models.{name}]", *lines, ""]))


@pytest.fixture
def gateway(fake, questions, monkeypatch):
    """Names a model behind the fake server. Its key and token are only in .env."""

    def name(provider="anthropic", *lines):
        for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
            monkeypatch.setenv(variable, "not-for-the-gateway")
        Path(".env").write_bytes(f'\ufeff# ours\r\nexport GATEWAY_KEY="{KEY}"\r\nTEAM_TOKEN={TOKEN}\r\n'.encode())
        where = [f'provider = "{provider}"', f'base-url = "{fake.base_url(provider)}"', 'key_env = "GATEWAY_KEY"']
        name_model(*where, HEADERS, *lines)
        return ["run", "--model", "gateway", "--benchmark", questions, "--limit", 2, "--json"]

    return name


def assert_no_secret(*outcomes):
    stored = [path.read_text() for folder in ("runs", "cache/responses") for path in Path(folder).rglob("*.json*")]
    everything = "".join([*stored, *(outcome.out + outcome.err for outcome in outcomes)]).replace("\\/", "/")
    assert not [secret for secret in (KEY, TOKEN, WRITTEN) if secret in everything]


def assert_headers_arrived(fake):
    assert {(seen.get("x-team"), seen.get("x-site")) for seen in fake.headers} == {(f"Bearer {TOKEN}", WRITTEN)}


@pytest.mark.parametrize("provider", ["openai", "gemini", "anthropic", "azure", "chat", "local"])
def test_a_gateway_gets_its_key_and_headers_and_no_file_does(provider, gateway, fake, cli):
    fake.server, fake.flags["wants_key"] = "gateway" if provider == "chat" else "plain", True
    fake.model = lambda seen: f"A, says {TOKEN} at {WRITTEN}"
    words = gateway(provider, *['model = "gpt-6-luna"'] * (provider in ("azure", "chat")))
    result = cli(*words, "--record", "runs/tape.jsonl")
    assert result.json["counts"]["answered"] == 2
    assert f"go to {fake.url}" in result.err
    assert_headers_arrived(fake)
    assert_no_secret(result)
    assert cli("run", "--replay", "runs/tape.jsonl", *words[1:]).json["counts"]["answered"] == 2


def test_an_error_that_echoes_the_headers_is_masked(gateway, fake, cli):
    fake.fault = lambda seen: error(400, f"No entry for {TOKEN} of {WRITTEN} in b12 with {KEY}")
    result = cli(*gateway(), expect=3)
    assert "No entry for [header] of [header] in [header] with [key]" in result.rows[0]["error"]
    assert_no_secret(result)


@pytest.mark.parametrize("provider", ["openai", "gemini", "anthropic"])
def test_status_and_cancel_reach_a_named_models_jobs(provider, gateway, fake, cli):
    fake.polls_to_finish, fake.batch_hook = 10**6, lambda step: error(401) if step == "polled" else None
    words = gateway(provider, 'tier = "batch"', 'out = "runs/batch"', "attempts = 1")
    started = cli(*words, expect=None)
    fake.batch_hook = lambda step: None
    status, cancelled = cli("status", "runs/batch"), cli("cancel", "runs/batch")
    assert ("Warning" in status.err, "Cancelled 1 job" in cancelled.out) == (False, True)
    assert_headers_arrived(fake)
    assert_no_secret(started, status, cancelled)


def test_the_key_holds_the_expansion_and_never_the_name(gateway, fake, cli, monkeypatch):
    words = gateway()
    named = cli(*words)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    assert cli("run", "--provider", "anthropic", "--base-url", fake.url, *words[3:]).folder == named.folder
    assert len(fake.arrived) == 2


def test_dotenv_gives_secrets_only_and_only_to_this_command(gateway, fake, cli, questions, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    words = gateway()
    with Path(".env").open("a") as file:
        file.write("ANTHROPIC_BASE_URL=http://127.0.0.1:1\nSSL_CERT_FILE=gone\nGOOGLE_API_KEY=wrong-key-0123\n")
    before = dict(os.environ)
    assert "ANTHROPIC_BASE_URL is not used" in cli(*words).err
    assert dict(os.environ) == before
    assert "go to https://api.anthropic.com" in cli("run", "--provider", "anthropic", "--dry-run", *words[3:]).err
    with pytest.raises(ApievalError, match="Set GATEWAY_KEY"):
        apieval.evaluate_sync(Settings(model="gateway", benchmark=questions))
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    cli("run", "--provider", "gemini", "--base-url", fake.url, *words[3:])
    monkeypatch.setenv("GATEWAY_KEY", "the-real-environment")
    assert "401" in cli(*words, "--no-cache", "--out", "other", expect=2).err


def test_own_flags_win_and_paths_count_from_the_file():
    lines = ['provider = "OpenAI"', "fps = 1", "Max-Cost = 2", "price = [0.5, 2]", 'prompt = "p.txt"', 'effort = "low"']
    name_model(*lines, 'benchmark = "q.csv"', "extra_body = { top_p = 0.5 }", HEADERS, path="lab/models.toml")
    Path("lab/q.csv").touch()
    found = resolved(model="Gateway", config="lab/models.toml", frames=8, effort="high")
    asking = found.asking
    assert (asking.provider, asking.model, asking.effort) == ("openai", None, "high")
    assert (asking.fps, asking.frames) == (None, 8)
    assert (found.inputs.prompt, found.inputs.benchmark) == (Path("lab/p.txt"), "lab/q.csv")
    assert (found.limits.max_cost, found.limits.price, asking.extra_body) == (2, "0.5,2", {"top_p": 0.5})
    assert (found.origins["frames"], found.origins["price"]) == ("flag", "named model")
    assert WRITTEN not in f"{found} {found!r} {found.to_json()}"
    assert resolved(like="Qwen3-VL-8B", model="my/checkpoint").asking.model == "my/checkpoint"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[models.gatewy]\nprovider = "openai"', "Did you mean gatewy"),
        ('[model.gateway]\nprovider = "openai"', r"Begin each with \[models.NAME\]"),
        ("[models.gateway]\nprovider = openai", "not valid TOML"),
        ('[models.gateway]\nmodel = "x"', "needs a provider"),
        *(
            (f'[models.gateway]\nprovider = "openai"\n{line}', said)
            for line, said in {
                'efort = "low"': r"apieval.toml, \[models.gateway\]: .* Did you mean `effort`",
                f'key_env = "{KEY}"': "not the key itself",
                f'api_key = "{KEY}"': "no setting `api_key`",
                f'headers = "X-Team: {KEY}"': "`headers`: a name holds only",
                f'headers = {{ "X-Team: {KEY}" = "" }}': "a name holds only",
                'base_url = "https://${HOST}/v1"': "only in `headers`",
            }.items()
        ),
    ],
)
def test_a_bad_file_is_explained_without_its_secrets(text, said):
    Path("apieval.toml").write_text(text)
    with pytest.raises(ApievalError, match=said) as raised:
        resolved(model="gateway")
    assert KEY not in str(raised.value)


def test_a_header_whose_variable_is_missing_stops_the_run(gateway, fake, cli):
    words = gateway()
    Path(".env").write_text(f"GATEWAY_KEY={KEY}")
    assert "X-Team needs the variable TEAM_TOKEN" in cli(*words, expect=2).err
    assert not fake.paths


def test_what_a_judge_inherits():
    access = ['base_url = "http://127.0.0.1:1"', 'key_env = "K"', HEADERS]
    name_model('provider = "chat"', 'model = "a/big"', *access, 'price = "1,2"', 'effort = "high"')
    name_model('provider = "gemini"', 'effort = "low"', name="grader")

    def judge(name):
        spec = resolved(model="gateway", judge=name, limit=3).judge
        values = vars(spec.asking) | vars(spec.access) | vars(spec.limits) | vars(spec.selection)
        return {name: values[name] for name in spec.origins}

    assert judge("chat/a/small").keys() == {"provider", "model", "base_url", "key_env", "headers"}
    assert judge("chat/a/big") == judge("chat/a/small") | {"model": "a/big", "price": "1,2"}
    assert judge("openai/a/big") == {"provider": "openai", "model": "a/big"}
    assert judge("grader") == {"provider": "gemini", "effort": "low"}
    with pytest.raises(ApievalError, match=r"PROVIDER/MODEL.*It names gateway, grader"):
        judge("opnai/gpt")


def test_headers_go_to_no_other_host():
    async def echo(scope, receive, send):
        await JSONResponse([value.decode() for _, value in scope["headers"]])(scope, receive, send)

    async def fetch(own, *urls):
        async with new_client(5) as http:
            add_headers(http, {"X-Team": TOKEN}, lambda url: str(url).startswith(own))
            return [TOKEN in (await http.get(url, follow_redirects=True)).json() for url in urls]

    with running(echo) as elsewhere, running(RedirectResponse(elsewhere)) as url:
        assert asyncio.run(fetch(url, url, elsewhere)) + asyncio.run(fetch(elsewhere, elsewhere)) == [0, 0, 1]


def test_openais_own_variables_reach_no_other_host(run, fake, monkeypatch):
    for name, value in {"CUSTOM_HEADERS": "X-Own: private", "ORG_ID": "private", "PROJECT_ID": "private"}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    assert "goes only to OpenAI" in run("--limit", 1).err
    assert [seen for seen in fake.headers if "private" in seen.values()] == [] != fake.headers


def test_azure_asks_a_deployment_and_prices_the_model(cli, fake, questions, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{fake.url}/openai/responses?api-version=2025-04-01-preview")
    words = ["run", "--provider", "azure", "--model", "gpt-6-luna", "--benchmark", questions, "--limit", 1, "--json"]
    record = json.loads((cli(*words, "--deployment", "lab-eval", "--max-cost", 1).folder / "run.json").read_text())
    assert (record["prices"][0]["priced_as"], record["settings"]["max_frames"]) == ("gpt-6-luna", 50)
    assert fake.served[0].body["model"] == "lab-eval"
    assert "with --deployment" in cli(*words, "--deployment", "gone", expect=2).err
    assert "over the 50 frames" in cli(*words, "--frames", 51, expect=2).err


@pytest.mark.parametrize("model", ["openai/gpt-6-luna", "claude-haiku-5-5"])
def test_a_chat_gateway_is_priced_by_the_models_name(run, fake, monkeypatch, model):
    fake.server = "gateway"
    monkeypatch.setenv("CHAT_API_KEY", KEY)
    result = run("--model", model, "--limit", 1, "--max-cost", 1, provider="chat")
    record = json.loads((result.folder / "run.json").read_text())
    assert record["prices"][0]["priced_as"] == model.removeprefix("openai/")
    assert record["settings"]["endpoint"] == fake.base_url("chat")
