"""OpenID Connect, against a provider on loopback."""

import json
import time
from urllib.parse import parse_qs

import httpx
import pytest
from joserfc import jwt
from joserfc.jwk import ECKey
from serving import local_site

pytestmark = pytest.mark.stack
OWN = {"X-Protocall": "1"}
GROUPS = {"radiology": "reviewer", "it": "administrator", "engines": "integration"}
KEY, OTHER_KEY = (ECKey.generate_key("P-256", {"kid": "1"}) for _ in range(2))


def signed(issuer, group, key=KEY, **more):
    now = int(time.time())
    claims = {"iss": issuer, "aud": "api", "sub": group, "iat": now, "exp": now + 600}
    claims |= {"preferred_username": f"of-{group}", "realm": {"groups": [group]}, **more}
    return jwt.encode({"alg": "ES256", "kid": "1"}, claims, key)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def issuer(monkeypatch):
    """It takes any code, and hands it back as the ID token."""

    def answer(path, body):
        code = parse_qs(body).get("code", [""])[0]
        documents = {
            "/.well-known/openid-configuration": {
                "issuer": url,
                "authorization_endpoint": f"{url}/authorize",
                "token_endpoint": f"{url}/token",
                "jwks_uri": f"{url}/keys",
                "id_token_signing_alg_values_supported": ["ES256"],
            },
            "/keys": {"keys": [KEY.as_dict(private=False)]},
            "/token": {"access_token": "opaque", "token_type": "Bearer", "id_token": code},
        }
        return "application/json", json.dumps(documents[path])

    with local_site(answer) as url:
        settings = {
            **{"issuer": url, "client_id": "protocall", "client_secret": "SECRET-of-the-client"},
            **{"audience": "api", "roles_claim": "realm.groups", "roles": GROUPS},
        }
        monkeypatch.setenv("PROTOCALL_OIDC", json.dumps(settings))
        yield url


def sign_in(http, issuer, group, **more):
    http.cookies.clear()
    asked = httpx.URL(http.get("/login").headers["location"]).params
    assert asked["code_challenge_method"] == "S256"
    code = signed(issuer, group, **{"aud": "protocall", "nonce": asked["nonce"]} | more)
    return http.get(asked["redirect_uri"], params={"code": code, "state": asked["state"]})


def test_each_role_may_do_only_its_own_work_under_the_name_of_its_login(issuer, start, services):
    services.start("worker")
    http = start().http
    shared = {"Authorization": http.headers.pop("Authorization")}
    order, chosen = {"order_id": "A", "reason": "pain"}, {"order_id": "A", "protocol": "x"}

    def allowed(headers):
        retire = {"action": "retire", "protocol": "old"}
        return [
            http.post("/api/orders?wait=30", json=order, headers=headers).is_success,
            http.get("/dashboard", headers=headers).is_success,
            http.post(
                "/worklist/decisions",
                json={"decisions": [chosen | {"revision": 9}]},
                headers=headers,
            ).is_success,
            http.post("/protocols", json=retire, headers=headers).is_success,
        ]

    assert allowed(shared) == allowed(bearer(signed(issuer, "engines"))) == [1, 0, 0, 0]
    for flaw in [{"aud": "other"}, {"iss": "other"}, {"exp": 1}, {"key": OTHER_KEY}]:
        assert allowed(bearer(signed(issuer, "engines", **flaw))) == [0] * 4
        assert sign_in(http, issuer, "radiology", **flaw).status_code == 400
    assert allowed(bearer("a.b.c")) == allowed(OWN) == [0] * 4
    assert http.post("/login", json={"token": shared["Authorization"][7:]}, headers=OWN).is_error
    for user, rights in [("catering", [0] * 4), ("it", [0, 1, 0, 1]), ("radiology", [0, 1, 1, 0])]:
        assert sign_in(http, issuer, user).status_code == 303
        assert allowed(OWN) == rights
    http.post("/api/confirmations?wait=30", json=chosen | {"reviewer": "someone else"}, headers=OWN)
    cited = http.post("/api/orders?wait=30", json=order | {"order_id": "B"}, headers=shared)
    assert cited.json()["precedents"][0]["reviewer"] == "of-radiology"

    http.cookies.clear()
    assert http.get("/login/callback?code=made-up&state=made-up").status_code == 400
    assert "SECRET" not in services.text()
