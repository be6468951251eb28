"""An OpenID Connect provider on loopback, which signs in whoever the test says."""

import base64
import contextlib
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT_ID, CLIENT_SECRET = "grader", "a client's secret"


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = RSAKey.generate_key(2048, {"kid": "one"})
        self.issuer, self.grants = self.url, {}
        self.expect()

    def expect(self, claims=(), userinfo=(), key=None, answer=(), is_down=False):
        """The next sign-in's claims, and what is to be wrong with it."""
        self.claims, self.userinfo, self.answer = dict(claims), dict(userinfo), dict(answer)
        self.signing_key, self.is_down = key or self.key, is_down


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, body, status=200, location=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        provider, url = self.server, urlsplit(self.path)
        if url.path == "/authorize":
            asked = dict(parse_qsl(url.query))
            provider.grants[code := secrets.token_hex()] = asked
            return self._send(
                {}, 302, f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
            )
        endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        endpoints["userinfo_endpoint"] = "userinfo"
        metadata = {"issuer": provider.issuer, "id_token_signing_alg_values_supported": ["RS256"]}
        documents = {
            "/.well-known/openid-configuration": metadata
            | {name: f"{provider.url}/{at}" for name, at in endpoints.items()},
            "/keys": {"keys": [provider.key.as_dict(private=False)]},
            "/userinfo": {"sub": provider.claims.get("sub")} | provider.userinfo,
        }
        return self._send(documents[url.path])

    def do_POST(self):
        provider, form = (
            self.server,
            dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())),
        )
        if provider.is_down:
            return self._send("Down for repairs.", 502)
        asked = provider.grants.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(
            b"="
        )
        client = dict(
            parse_qsl(base64.b64decode(self.headers["Authorization"].split()[1]).decode().replace(":", "="))
        )
        if (challenge.decode(), client) != (asked.get("code_challenge"), {CLIENT_ID: CLIENT_SECRET}):
            return self._send({"error": "invalid_grant"}, 400)
        now = int(time.time())
        claims = {
            "iss": provider.url,
            "aud": CLIENT_ID,
            "iat": now,
            "exp": now + 300,
            "nonce": asked["nonce"],
        }
        signed = jwt.encode({"alg": "RS256", "kid": "one"}, claims | provider.claims, provider.signing_key)
        answer = {"access_token": "access", "token_type": "Bearer", "id_token": signed} | provider.answer
        return self._send({name: value for name, value in answer.items() if value})


@contextlib.contextmanager
def running():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=(0.05,)).start()
        try:
            yield provider
        finally:
            provider.shutdown()
