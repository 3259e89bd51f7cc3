from ipaddress import ip_network

import pytest
from aiohttp.test_utils import make_mocked_request

from stream_gate.core.errors import RefusalError
from stream_gate.review.web.access_control import AccessControl, ApiError
from tests.support.commands import get_cli_refusal

TOKEN = "0123456789abcdef"
PROXY_SETTINGS = {"identity_header": "X-User", "trusted_proxies": (ip_network("10.1.0.0/16"),)}


def make_request(headers, remote="127.0.0.1"):
    return make_mocked_request("GET", "/", headers).clone(remote=remote)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "review.example"])
def test_non_loopback_hosts_require_authentication(host):
    with pytest.raises(RefusalError, match="authentication_needed"):
        AccessControl(reviewer="me").validate_config(host)
    AccessControl(reviewer="me", **PROXY_SETTINGS).validate_config(host)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--allowed-host", "review.example"], "authentication_needed"),
        (["--identity-header", "X-User"], "authentication_invalid"),
        (["--tokens-file", "missing"], "secret_unreadable"),
    ],
)
def test_the_command_refuses_before_it_listens(options, code):
    assert code in get_cli_refusal("review", "--broker", "127.0.0.1:9", *options)


@pytest.mark.parametrize(
    ("host", "origin", "is_allowed"),
    [
        ("localhost:6067", "http://localhost:6067", True),
        ("[::1]:6067", None, True),
        ("Review.Example", "https://review.example", True),
        ("127.0.0.1:6067", "https://review.example", True),
        ("review.example", "https://review.example:8443", False),
        ("127.0.0.1:6067", "http://127.0.0.1:8000", False),
        ("127.0.0.1.other.example", None, False),
        ("other.example", "http://other.example", False),
        ("", None, False),
    ],
)
def test_host_and_origin_validation(host, origin, is_allowed):
    access_control = AccessControl(reviewer="me", allowed_hosts=("review.example",))
    http_request = make_request({"Host": host, **({"Origin": origin} if origin else {})})
    if is_allowed:
        access_control.check_host_and_origin(http_request)
    else:
        with pytest.raises(ApiError):
            access_control.check_host_and_origin(http_request)


def test_a_token_authenticates_its_reviewer_until_it_is_revoked(tmp_path):
    tokens_file = tmp_path / "tokens"
    tokens_file.write_bytes(
        f"\ufeff# Reviewers\r\n\r\ndata team : {TOKEN} \r\nops:{TOKEN}2".encode()
    )
    access_control, auth_headers = (
        AccessControl(reviewer="me", tokens_file=tokens_file),
        {"Authorization": f"Bearer {TOKEN}"},
    )
    assert access_control.authenticate_request(make_request(auth_headers)).name == "data team"
    tokens_file.write_text(f"ops:{TOKEN}2")
    for headers in (auth_headers, {}, {"Authorization": "Bearer é"}):
        with pytest.raises(ApiError):
            access_control.authenticate_request(make_request(headers))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ops:short",
        TOKEN,
        f"a:{TOKEN}\nb:{TOKEN}",
        f"a:{TOKEN} tenant",
        f"a:{TOKEN} tenant=",
        f"a:{TOKEN} team='open",
        f"a:{TOKEN} b:{TOKEN}2",
        "a:short url=https://a.example/a/long/path",
        f"a {TOKEN} url=https://a.example/a/long/path",
    ],
)
def test_an_invalid_tokens_file_is_refused_without_leaking_tokens(text, tmp_path):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(RefusalError, match="tokens_invalid") as exc_info:
        AccessControl(reviewer="me", tokens_file=tmp_path / "tokens").validate_config("127.0.0.1")
    assert TOKEN not in str(exc_info.value)


def test_the_identity_header_is_accepted_only_from_a_trusted_proxy():
    access_control = AccessControl(reviewer="me", **PROXY_SETTINGS)
    assert (
        access_control.authenticate_request(make_request({"X-User": "ops"}, "10.1.2.3")).name
        == "ops"
    )
    for headers, remote in [
        ({"X-User": "ops"}, "10.2.0.1"),
        ({}, "10.1.2.3"),
        ([("X-User", "ops"), ("X-User", "admin")], "10.1.2.3"),
    ]:
        with pytest.raises(ApiError):
            access_control.authenticate_request(make_request(headers, remote))
