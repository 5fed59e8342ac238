"""`taskward serve` with the official SDKs, the conformance suite, TLS and an OpenID provider."""

import json
import time

import jwt
import pytest

from serve import SCRIPTS, Served, start_script
from serve.issuer import Issuer, new_key, publish
from support import NODE_MODULES, eventually, fetch, free_port

EVERY_TOOL = [
    ("task_ensure", {"name": "echo", "command": "echo up; cat", "ready_log": "up"}),
    ("task_input", {"name": "echo", "input": "hello"}),
    ("task_wait", {"name": "echo", "until": "match", "pattern": "hello"}),
    ("task_logs", {"name": "echo"}),
    ("task_status", {"name": "echo"}),
    ("task_check", {"name": "echo", "wait_secs": 0}),
    ("task_run", {"command": "exit 3", "wait_secs": 60}),
    ("task_stop", {"name": "echo"}),
    ("task_list", {}),
]


def sdk_session(world, version, url, token, calls):
    ran = world.run("node", SCRIPTS / "client.js", version, url, token, json.dumps(calls))
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


@pytest.mark.parametrize(("version", "protocol"), [("1", "2025-11-25"), ("2", "2026-07-28")])
def test_the_typescript_sdk_uses_every_tool(world, version, protocol):
    served = Served(world)
    session = sdk_session(world, version, served.mcp, served.token("sdk", "write"), EVERY_TOOL)

    assert session["protocol"] == protocol
    assert sorted(session["tools"]) == sorted(tool for tool, _ in EVERY_TOOL)
    ensured, _, waited, logs, status, checked, ran, stopped, listed = session["results"]
    assert (ensured["status"], waited["outcome"]) == ("started", "matched")
    assert logs["stdout"].split() == ["up", "hello"]
    assert (status["task"]["pid"], checked["problems"]) == (ensured["task"]["pid"], [])
    assert (ran["task"]["exit_code"], stopped["status"]) == (3, "stopped")
    assert [task["state"] for task in listed["tasks"]] == ["failed"]


# The other scenarios need the suite's own demonstration tools, or sessions, or capabilities that
# taskward does not declare.
@pytest.mark.parametrize(
    "scenario", ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"]
)
def test_conformance(world, scenario):
    served, port = Served(world), free_port()
    start_script(world, "proxy.js", port, served.port, served.token("suite", "write"))
    suite = NODE_MODULES / "@modelcontextprotocol/conformance/dist/index.js"
    url = f"http://127.0.0.1:{port}/mcp"
    ran = world.run("node", suite, "server", "--url", url, "--scenario", scenario)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "0 failed, 0 warnings" in ran.stdout
    assert "Passed: 0/" not in ran.stdout


def make_certificate(world, name, host="IP:127.0.0.1"):
    subject = ["-subj", "/CN=test", "-addext", f"subjectAltName={host}"]
    subject += ["-addext", "basicConstraints=critical,CA:FALSE"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    world.run("openssl", "req", "-x509", "-newkey", "rsa", "-nodes", *subject, *files, check=True)


def test_tls(world):
    make_certificate(world, "own")
    make_certificate(world, "other")
    mismatched = world.cli("serve", "--listen=0", "--tls-cert=own.pem", "--tls-key=other.key")
    assert (mismatched.returncode, "its own key" in mismatched.stderr) == (2, True)

    served = Served(world, "--tls-cert=own.pem", "--tls-key=own.key")
    assert served.url.startswith("https://")
    world.env["NODE_EXTRA_CA_CERTS"] = str(world.project / "own.pem")
    session = sdk_session(world, "2", served.mcp, served.token("sdk", "read"), [("task_list", {})])
    assert session["results"] == [{"tasks": []}]


@pytest.fixture
def issuer(world):
    return Issuer(world, new_key("first"))


def trust(world, issuer, subjects='["agent"]'):
    world.settings(f'[oauth]\nissuer = "{issuer.url}"\nsubjects = {subjects}')


@pytest.fixture
def served(world, issuer):
    trust(world, issuer)
    return Served(world)


def test_the_sdk_follows_the_challenge_to_the_issuer(world, issuer, served):
    metadata_url = f"{served.url}/.well-known/oauth-protected-resource/mcp"
    assert f'resource_metadata="{metadata_url}"' in served.call("nonsense").challenge
    metadata = json.loads(fetch(metadata_url).text)
    assert (metadata["resource"], metadata["authorization_servers"]) == (served.mcp, [issuer.url])

    job = ("task_run", {"command": "echo admitted", "wait_secs": 60})
    [ran] = sdk_session(world, "1", served.mcp, "oauth", [job])["results"]
    assert ran["output"].strip() == "admitted"
    audit = json.loads((world.home / ".local/state/taskward/audit.log").read_text())
    assert audit["token"] == "oauth:agent"


def test_faulty_tokens_are_refused(world, issuer, served):
    brief = issuer.token(served.mcp, seconds=1)
    good = issuer.token(served.mcp)
    assert served.call(good).status == 200
    claims = jwt.decode(good, options={"verify_signature": False})
    own_key, named = jwt.PyJWK(issuer.keys[0]).key, {"kid": "first"}

    def signed(key=own_key, algorithm="RS256", **changes):
        kept = {name: it for name, it in (claims | changes).items() if it is not None}
        return jwt.encode(kept, key, algorithm, named)

    assert served.call(signed()).status == 200
    for token, cause in [
        (issuer.token("https://other.example/mcp"), "another audience"),
        (Issuer(world, *issuer.keys).token(served.mcp), "another issuer"),
        (signed(key=None, algorithm="none"), "public-key signature"),
        (good.rpartition(".")[0] + ".", "not signed"),
        (signed(key=jwt.PyJWK(new_key("first")).key), "not signed"),
        (signed(key=issuer.keys[0]["n"], algorithm="HS256"), "public-key signature"),
        (signed(algorithm="PS256"), "not signed"),
        (signed(nbf=claims["exp"]), "not valid yet"),
        *((signed(**{claim: None}), f"claim {claim}") for claim in ["exp", "aud", "iss", "sub"]),
    ]:
        answer = served.call(token)
        assert (answer.status, 'error="invalid_token"' in answer.challenge) == (401, True), cause
        assert cause in answer.message["error"]["message"]
    eventually("the brief token expires", lambda: served.call(brief).status == 401)
    assert "has expired" in served.call(brief).message["error"]["message"]
    assert fetch(f"{served.url}/api/events", {"Authorization": f"Bearer {good}"}).status == 401


def test_scopes_and_subjects(world, issuer, served):
    reader = issuer.token(served.mcp, scope="tasks:read")
    assert served.call(reader).status == 200
    refused = served.call(reader, "task_run", command="true")
    assert refused.status == 403
    assert 'error="insufficient_scope", scope="tasks:write"' in refused.challenge
    assert served.call(issuer.token(served.mcp, scope="other")).status == 403
    assert served.call(issuer.token(served.mcp, client="stranger")).status == 403

    world.cli("run", "--name", "classified", "--", "true")
    mine = world.write(world.root / "mine/tasks.toml", "[tasks]\nweb = 'cat'").parent
    trust(world, issuer, f'{{ bound = {{ project = "{mine}" }} }}')
    assert served.call(reader).status == 403
    listed = served.call(issuer.token(served.mcp, client="bound"), all=True).message["result"]
    assert [task["name"] for task in listed["structuredContent"]["tasks"]] == ["web"]
    assert served.call(served.token("local", "read")).status == 200


def test_keys_rotate_and_outlast_an_outage(issuer, served):
    old = issuer.token(served.mcp)
    assert served.call(old).status == 200
    issuer.stop()
    assert served.call(old).status == 200

    algorithms = ["RS256", "RS512", "PS256", "ES256", "ES384", "EdDSA"]
    keys = [new_key(f"next-{algorithm}", algorithm) for algorithm in algorithms]
    claims = jwt.decode(old, options={"verify_signature": False})
    early = jwt.encode(claims, jwt.PyJWK(keys[0]).key, "RS256", {"kid": keys[0]["kid"]})
    assert served.call(early).status == 503

    issuer.start(*keys)
    for algorithm in algorithms:
        token = issuer.token(served.mcp, algorithm=algorithm)
        assert jwt.get_unverified_header(token)["alg"] == algorithm
        assert served.call(token).status == 200, algorithm
    assert served.call(old).status == 401


def test_an_https_issuer_needs_a_trusted_certificate_and_may_use_rfc_8414(world, capfd):
    # This leads to 127.0.0.1, but taskward does not count it as local.
    host, port, key = "::ffff:127.0.0.1", free_port(), new_key("only")
    origin = f"https://[{host}]:{port}"
    documents = {
        "/.well-known/oauth-authorization-server/team": {
            "issuer": f"{origin}/team",
            "jwks_uri": f"{origin}/keys",
        },
        "/keys": {"keys": [{field: key[field] for field in ["kty", "kid", "n", "e"]}]},
    }
    world.settings(f'[oauth]\nissuer = "{origin}/team"\nsubjects = ["agent"]')

    def answer_when_trusting(certificate):
        world.env["SSL_CERT_FILE"] = str(world.project / certificate)
        served = Served(world)
        claims = {"iss": f"{origin}/team", "aud": served.mcp, "sub": "agent", "scope": "tasks:read"}
        claims["exp"] = int(time.time()) + 600
        return served.call(jwt.encode(claims, jwt.PyJWK(key).key, "RS256", {"kid": "only"}))

    for name in ["own", "other"]:
        make_certificate(world, name, f"IP:{host}")
    with publish(documents, port, world.project / "own.pem", world.project / "own.key"):
        assert answer_when_trusting("other.pem").status == 503
        assert "invalid peer certificate" in capfd.readouterr().err
        assert answer_when_trusting("own.pem").status == 200
