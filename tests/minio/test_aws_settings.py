"""Ways of reaching AWS that its own tools accept, and the one kind of bucket that Dredger does not."""

import hashlib
import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from socketserver import BaseRequestHandler, TCPServer

import pytest

from minio.tables import create
from support.cli import background, report, run
from support.net import aws_variables, wait_until

LOGIN_SESSION = "arn:aws:iam::000000000000:user/test"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
TLS_HANDSHAKE = b"\x16\x03"


@contextmanager
def refusing_server():
    """Yields its address, and a list that gets the first bytes of each connection. It forwards nothing."""
    received = []

    class Refusal(BaseRequestHandler):
        def handle(self):
            received.append(self.request.recv(4096))
            self.request.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    with TCPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", received
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("variable", "no_proxy", "is_proxied"),
    [("HTTPS_PROXY", "", True), ("https_proxy", "", True), ("HTTPS_PROXY", "127.0.0.1", False)],
)
def test_https_proxy_is_used_unless_no_proxy_names_the_host(monkeypatch, variable, no_proxy, is_proxied):
    for name in PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    with refusing_server() as (proxy, at_proxy), refusing_server() as (endpoint, at_endpoint):
        env = {**aws_variables(f"https://{endpoint}"), variable: f"http://{proxy}", "NO_PROXY": no_proxy}
        with background("doctor", "s3://lake/events", env=env):
            wait_until(lambda: at_proxy or at_endpoint, "a connection")

    if is_proxied:
        assert at_endpoint == []
        assert at_proxy[0].startswith(f"CONNECT {endpoint} ".encode())
    else:
        assert at_proxy == []
        assert at_endpoint[0].startswith(TLS_HANDSHAKE)


def log_in(home):
    """What `aws login --profile console` leaves behind. The token is far from expiry, so it is not refreshed."""
    cache = home / ".aws" / "login" / "cache"
    cache.mkdir(parents=True)
    (home / ".aws" / "config").write_text(f"[profile console]\nlogin_session = {LOGIN_SESSION}\nregion = us-east-1\n")
    credentials = {
        "accessKeyId": "key-from-login",
        "secretAccessKey": "secret-from-login",
        "sessionToken": "token-from-login",
        "accountId": "000000000000",
        "expiresAt": f"{datetime.now(UTC) + timedelta(hours=12):%FT%TZ}",
    }
    token = {
        "accessToken": credentials,
        "tokenType": "aws_sigv4",
        "refreshToken": "unused",
        "idToken": "unused",
        "clientId": "arn:aws:signin:::devtools/same-device",
        "dpopKey": "unused",
    }
    name = hashlib.sha256(LOGIN_SESSION.encode()).hexdigest()
    (cache / f"{name}.json").write_text(json.dumps(token))


def test_a_profile_from_aws_login_signs_the_requests(s3, lake, s3_env, tmp_path):
    table = create(lake / "events")
    log_in(tmp_path)
    profile = {"HOME": str(tmp_path), "AWS_CONFIG_FILE": str(tmp_path / ".aws" / "config"), "AWS_PROFILE": "console"}
    # Keys in the environment would win over the profile. Empty ones count as unset.
    no_keys = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}

    done = report("compact", table, env={**s3_env, **profile, **no_keys})

    assert done["outcome"] == "committed"
    assert all("Credential=key-from-login/" in request.header("Authorization") for request in s3.requests)
    assert {request.header("x-amz-security-token") for request in s3.requests} == {"token-from-login"}


@pytest.mark.parametrize("command", ["compact", "vacuum", "maintain", "doctor", "watch", "connect"])
def test_a_directory_bucket_is_refused_by_its_name(s3, s3_env, command):
    refused = run(command, "s3://lake--use1-az4--x-s3", status=1, env=s3_env)

    assert "directory bucket" in refused.stdout + refused.stderr
    assert s3.requests == []


def test_a_function_refuses_a_directory_bucket(s3, function):
    sweep = function("sweep", bucket="lake--use1-az4--x-s3")

    sweep.attempt({"task": "compact"})

    assert "directory bucket" in sweep.errors()[0]
    assert s3.requests == []
