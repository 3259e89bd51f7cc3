"""Authentication, and validation of the Host and Origin headers."""

import hmac
import re
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from stream_gate.core.document import parse_host
from stream_gate.core.errors import RefusalError
from stream_gate.kafka.auth import Secret
from stream_gate.review.field_filter import FieldFilter

# A name has no "=". Otherwise the invalid line `ana:short url=https://a.example/long/path` would be
# a name and a guessable token with no limit.
_TOKEN_LINE_PATTERN = re.compile(
    r"(?P<name>[^=]{1,200}?)\s*:\s*(?P<token>[!-9;-~]{16,})(?P<conditions>\s.*)?"
)


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Reviewer(NamedTuple):
    """An authenticated reviewer, who has access only to the records that match `field_limit`."""

    name: str
    field_limit: FieldFilter


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessControl:
    """The access settings. `reviewer` is the name recorded when authentication is disabled.

    `field_limit` applies to every reviewer, in addition to the limit of their token.
    """

    reviewer: str
    tokens_file: Path | None = None
    identity_header: str | None = None
    trusted_proxies: tuple[IPv4Network | IPv6Network, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    field_limit: FieldFilter = field(default_factory=FieldFilter)

    def validate_config(self, bind_host: str) -> None:
        """Raise `RefusalError` if the settings conflict or expose the page unauthenticated."""
        if self.tokens_file and self.identity_header:
            cause = "--tokens-file and --identity-header are both set."
            raise RefusalError("authentication_invalid", cause, "Choose one.")
        if bool(self.identity_header) != bool(self.trusted_proxies):
            cause = "anyone can send a header, so it is accepted only from a trusted proxy."
            remedy = "Set both --identity-header and --trusted-proxy."
            raise RefusalError("authentication_invalid", cause, remedy)
        if self.tokens_file:
            self._load_tokens()
        elif not self.identity_header and (self.allowed_hosts or not _is_loopback(bind_host)):
            exposed_host = self.allowed_hosts[0] if self.allowed_hosts else bind_host
            cause = f"on {exposed_host}, anyone on the network could read and release documents."
            remedy = "Set --tokens-file, or --identity-header with --trusted-proxy."
            raise RefusalError("authentication_needed", cause, remedy)

    def check_host_and_origin(self, request: web.Request) -> None:
        """Check Host against DNS rebinding, and Origin against cross-site requests."""
        host = request.headers.get("Host", "").lower()
        hostname = parse_hostname(host)
        if (
            hostname not in self.allowed_hosts
            and hostname != "localhost"
            and not _parse_ip_address(hostname)
        ):
            message = "This host name is not allowed. Add it with --allowed-host."
            raise ApiError(403, "host_not_allowed", message)
        origin = request.headers.get("Origin")
        if origin is None or origin.lower().partition("://")[2] == host:
            return
        # Some proxies set Host to the upstream address.
        if parse_hostname(origin) not in self.allowed_hosts or hostname in self.allowed_hosts:
            raise ApiError(403, "origin_not_allowed", "Requests from another site are not allowed.")

    def authenticate_request(self, request: web.Request) -> Reviewer:
        """Return the reviewer who sent `request`, or raise `ApiError`."""
        if self.tokens_file:
            request_token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            for token, reviewer in self._load_tokens().items():
                if hmac.compare_digest(token.encode(), request_token.encode(errors="replace")):
                    return reviewer
            raise ApiError(401, "token_needed", "That token is not valid.")
        if self.identity_header:
            peer = _parse_ip_address(request.remote or "")
            header_values = request.headers.getall(self.identity_header, [])
            is_trusted = peer and any(peer in network for network in self.trusted_proxies)
            if not is_trusted or len(header_values) != 1 or not header_values[0].strip():
                raise ApiError(403, "identity_needed", "Sign in through the proxy.")
            return Reviewer(header_values[0].strip(), self.field_limit)
        return Reviewer(self.reviewer, self.field_limit)

    def _load_tokens(self) -> dict[str, Reviewer]:
        """Return the reviewers by token.

        `tokens_file` is read on each request, so tokens can be added or revoked without a restart.
        """
        assert self.tokens_file
        remedy = (
            "Write one NAME:TOKEN per line, and after it any FIELD=VALUE conditions. Each token "
            "must be unique and have at least 16 ASCII characters."
        )
        tokens = {}
        for line_number, line in enumerate(Secret(self.tokens_file).get_value().splitlines(), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            match = _TOKEN_LINE_PATTERN.fullmatch(line.strip())
            if not match or match["token"] in tokens:
                cause = (
                    f"line {line_number} of {self.tokens_file} is not NAME:TOKEN, or repeats "
                    "a token."
                )
                raise RefusalError("tokens_invalid", cause, remedy)
            try:
                token_limit = FieldFilter.from_line(match["conditions"] or "")
            except RefusalError as error:
                cause = f"on line {line_number} of {self.tokens_file}, {error.cause}"
                raise RefusalError("tokens_invalid", cause, error.remedy) from error
            tokens[match["token"]] = Reviewer(match["name"], self.field_limit & token_limit)
        if not tokens:
            raise RefusalError("tokens_invalid", f"{self.tokens_file} has no token.", remedy)
        return tokens


def parse_hostname(text: str) -> str:
    """Return the hostname in `text`: a Host header, an origin or an --allowed-host value."""
    return parse_host(text) or ""


def _parse_ip_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _parse_ip_address(host)
    return address.is_loopback if address else host == "localhost"
