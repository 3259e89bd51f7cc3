"""Secrets, and TLS and SASL settings. No secret appears in a repr or an error message."""

import asyncio
import json
import re
import ssl
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode, urlsplit
from urllib.request import Request, urlopen

from aiohttp import encode_basic_auth
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import AuthenticationFailedError

from stream_gate.core.errors import RefusalError

_EXTENSION_PATTERN = re.compile(r"(?!auth=)[A-Za-z]+=[ -~]+")  # RFC 7628, which reserves `auth`.
_LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")


@dataclass(frozen=True, slots=True)
class Secret:
    """A secret string, or the path of a file that contains one.

    The file is read on each use, so the secret can be rotated.
    """

    source: str | Path = field(repr=False)

    def get_value(self) -> str:
        if isinstance(self.source, str):
            return self.source.rstrip("\r\n")
        try:
            return self.source.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            cause = f"cannot read {self.source}: {getattr(error, 'strerror', 'it is not UTF-8')}."
            raise RefusalError("secret_unreadable", cause, "Check the file.") from None


@dataclass(frozen=True, slots=True, kw_only=True)
class TlsConfig:
    """TLS settings. The broker's certificate and host name are always verified."""

    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: Secret | None = None

    def create_ssl_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                # With a password of None, OpenSSL would prompt for one on the terminal.
                password = self.key_password.get_value() if self.key_password else ""
                context.load_cert_chain(self.cert_file, self.key_file, password)
        except OSError as error:
            file_names = ", ".join(
                str(path) for path in (self.ca_file, self.cert_file, self.key_file) if path
            )
            remedy = "Give PEM files, a key that matches the certificate, and the key's password."
            raise RefusalError(
                "tls_invalid", f"cannot load {file_names}: {error}.", remedy
            ) from error
        return context


@dataclass(frozen=True, slots=True, kw_only=True)
class SaslConfig:
    """SASL settings.

    With OAUTHBEARER, `secret` is the bearer token, or the client secret if `token_url` is set. Each
    of `extensions` is `NAME=VALUE`.
    """

    mechanism: str
    secret: Secret
    username: str | None = None
    token_url: str | None = None
    scope: str | None = None
    extensions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.token_url or "https:")
        except ValueError:
            raise RefusalError(
                "sasl_invalid", "the OAuth token URL is not valid.", "Check --oauth-token-url."
            ) from None
        # urllib would parse the password as a port, and include it in its error message.
        if "@" in url.netloc:
            cause = "the OAuth token URL contains credentials."
            raise RefusalError(
                "sasl_invalid", cause, "Pass them as the SASL user name and password instead."
            )
        if url.scheme != "https" and not (url.scheme == "http" and url.hostname in _LOOPBACK_HOSTS):
            cause = (
                "the OAuth token URL is not https, so the client secret would be sent unencrypted."
            )
            raise RefusalError("sasl_invalid", cause, "Give an https URL.")
        if not self.username and (self.token_url or self.mechanism != "OAUTHBEARER"):
            cause = f"{self.mechanism} needs a user name, or an OAuth client id."
            raise RefusalError("sasl_invalid", cause, "Set --sasl-username.")
        if self.extensions and self.mechanism != "OAUTHBEARER":
            cause = f"{self.mechanism} does not support extensions."
            raise RefusalError("sasl_invalid", cause, "Remove --oauth-extension.")
        if not all(map(_EXTENSION_PATTERN.fullmatch, self.extensions)):
            cause = (
                "an OAuth extension must be NAME=VALUE, where NAME is only letters and is not auth."
            )
            raise RefusalError("sasl_invalid", cause, "Check --oauth-extension.")

    def build_client_settings(self) -> dict[str, Any]:
        if self.mechanism == "OAUTHBEARER":
            return {
                "sasl_mechanism": self.mechanism,
                "sasl_oauth_token_provider": _OAuthTokenProvider(self),
            }
        return {
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.secret.get_value(),
        }

    def fetch_token(self) -> str:
        """Return the configured bearer token, or fetch one with OAuth client credentials."""
        if not self.token_url:
            return self.secret.get_value()
        client_credentials = quote_plus(self.username or ""), quote_plus(self.secret.get_value())
        form_data = {"grant_type": "client_credentials"} | (
            {"scope": self.scope} if self.scope else {}
        )
        request = Request(self.token_url, urlencode(form_data).encode())
        request.add_unredirected_header("Authorization", encode_basic_auth(*client_credentials))
        with urlopen(request, timeout=10) as response:
            return str(json.load(response)["access_token"])


class _OAuthTokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, sasl: SaslConfig) -> None:
        self._sasl = sasl

    def extensions(self) -> dict[str, str]:
        return dict(extension.split("=", 1) for extension in self._sasl.extensions)

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._sasl.fetch_token)
        except (OSError, HTTPException, ValueError, KeyError, TypeError, RefusalError) as error:
            # A Kafka error fails only this connection attempt, and a running client retries.
            raise AuthenticationFailedError(f"no OAuth token: {error}") from error
