"""A Schema Registry client that decodes values in the registry's wire format to JSON."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
from aiokafka import ConsumerRecord

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.kafka.auth import Secret, TlsConfig
from stream_gate.pipeline.decoding import framing
from stream_gate.pipeline.decoding.json_parser import parse_json_object
from stream_gate.runtime.logs import LogThrottle

log = logging.getLogger(__name__)

# Confluent's serializers can put the schema reference in these headers instead of the payload.
VALUE_SCHEMA_HEADER, _KEY_SCHEMA_HEADER = "__value_schema_id", "__key_schema_id"

_TIMEOUT = aiohttp.ClientTimeout(total=10)
_NOT_FOUND_CODES = (40401, 40402, 40403)  # No such subject, version or schema.
_NEGATIVE_CACHE_SECONDS = 10  # How long an unknown schema id is cached.
_RETRY_SECONDS = 1
_MAX_CACHED_SCHEMAS = 10_000
_UNAVAILABLE_REMEDY = "Check that the registry is running, and that this user may read schemas."


class RegistryError(GateError):
    """A schema request failed. This does not imply that any record is invalid."""


@dataclass(kw_only=True, eq=False)
class SchemaRegistry:
    """A read-only client for any registry with Confluent's API. Schemas are cached.

    `is_down` is true while `decode_with_retry` is waiting for the registry.
    """

    url: str
    tls: TlsConfig = field(default_factory=TlsConfig)
    username: str | None = None
    password: Secret | None = None
    is_down: bool = field(default=False, init=False)
    _readers: dict[framing.SchemaId, framing.PayloadDecoder] = field(
        default_factory=dict, init=False
    )
    _unknown_id_expiry: dict[framing.SchemaId, float] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        try:
            url_parts = urlsplit(self.url)
            is_valid = (
                url_parts.scheme in ("http", "https") and url_parts.hostname and url_parts.port != 0
            )
        except ValueError:
            is_valid = False
        # The error message must not contain a password.
        if not is_valid or "@" in self.url:
            cause = "--schema-registry must be an http or https URL without credentials."
            remedy = (
                "Use a URL like https://registry:8081, and pass the user with "
                "--schema-registry-username."
            )
            raise RefusalError("registry_invalid", cause, remedy)
        if ":" in (self.username or ""):
            cause = "basic authentication does not allow a colon in the user name."
            remedy = "Pass the password with --schema-registry-password-file."
            raise RefusalError("registry_invalid", cause, remedy)
        if self.tls != TlsConfig() and url_parts.scheme == "http":
            cause = "the registry has TLS options, but its URL is not https."
            raise RefusalError("registry_invalid", cause, "Give an https URL.")

    async def check_connectivity(self) -> None:
        """Raise `RefusalError` for an invalid URL, certificate or password. Ignore an outage."""
        try:
            async with self._create_session() as session:
                await self._fetch_schema(session, f"schemas/ids/{2**31 - 1}")
        except RegistryError as error:
            if error.code == "registry_refused":
                raise RefusalError(error.code, error.cause, error.remedy) from error

    async def decode_records(self, records: Sequence[ConsumerRecord]) -> None:
        """Replace each framed value in `records` with its JSON, and each key with a `DecodedKey`.

        On `RegistryError`, none is changed.
        """
        keys = await self.decode_keys([record.key for record in records], records)
        values = await self.decode_values(
            [_add_prefix(record, record.value, VALUE_SCHEMA_HEADER) for record in records]
        )
        for record, key, value in zip(records, keys, values, strict=True):
            record.key, record.value = key, value

    async def decode_keys(
        self, keys: Sequence[bytes | None], records: Sequence[ConsumerRecord]
    ) -> list[bytes | None]:
        """Return the `keys` of `records`, each as a `DecodedKey` if it has a known schema."""
        framed_keys = [
            _add_prefix(record, key, _KEY_SCHEMA_HEADER)
            for record, key in zip(records, keys, strict=True)
        ]
        results = list(keys)
        for index, json in enumerate(await self.decode_values(framed_keys)):
            if json is not framed_keys[index] and framing.is_decoded(json):
                results[index] = decoded_key = framing.DecodedKey(keys[index] or b"")
                decoded_key.json = json
        return results

    async def decode_with_retry(self, records: Sequence[ConsumerRecord]) -> None:
        """Call `decode_records`, retrying until the registry responds."""
        log_throttle = LogThrottle()
        while True:
            try:
                await self.decode_records(records)
                break
            except RegistryError as error:
                self.is_down = True
                if log_throttle.should_log():
                    log.warning(
                        "Paused until the Schema Registry answers. No records are rejected "
                        "meanwhile. %s",
                        error,
                    )
            await asyncio.sleep(_RETRY_SECONDS)
        self.is_down = False

    async def decode_values(self, values: Sequence[Any]) -> list[Any]:
        """Return `values` with each framed value decoded to JSON."""
        schema_ids = list(map(framing.parse_schema_id, values))
        readers = await self._get_readers(
            {schema_id for schema_id in schema_ids if schema_id is not None}
        )
        decoded_values = (
            value
            if schema_id is None
            else framing.decode_framed_value(value, readers.get(schema_id))
            for schema_id, value in zip(schema_ids, values, strict=True)
        )
        return await asyncio.to_thread(list, decoded_values)

    async def _get_readers(
        self, schema_ids: set[framing.SchemaId]
    ) -> dict[framing.SchemaId, framing.PayloadDecoder]:
        if len(self._readers) + len(self._unknown_id_expiry) > _MAX_CACHED_SCHEMAS:
            self._readers.clear()
            self._unknown_id_expiry.clear()
        readers = {
            schema_id: self._readers[schema_id]
            for schema_id in schema_ids
            if schema_id in self._readers
        }
        now = time.monotonic()
        if missing_ids := [
            schema_id
            for schema_id in schema_ids - readers.keys()
            if self._unknown_id_expiry.get(schema_id, 0) < now
        ]:
            async with self._create_session() as session:
                for schema_id in missing_ids:
                    path = f"schemas/{'ids' if isinstance(schema_id, int) else 'guids'}/{schema_id}"
                    if schema := await self._fetch_schema(session, path):
                        referenced_schemas = await self._fetch_references(session, schema, set())
                        readers[schema_id] = self._readers[schema_id] = (
                            framing.create_payload_decoder(schema, referenced_schemas)
                        )
                    else:
                        self._unknown_id_expiry[schema_id] = now + _NEGATIVE_CACHE_SECONDS
        return readers

    def _create_session(self) -> aiohttp.ClientSession:
        headers = {}
        if self.username and self.password:
            password = self.password.get_value()
            headers["Authorization"] = aiohttp.encode_basic_auth(self.username, password)
        connector = aiohttp.TCPConnector(ssl=self.tls.create_ssl_context())
        return aiohttp.ClientSession(connector=connector, headers=headers, timeout=_TIMEOUT)

    async def _fetch_references(
        self, session: aiohttp.ClientSession, schema: dict[str, Any], visited_paths: set[str]
    ) -> list[str]:
        """Return the text of each schema that `schema` references, with dependencies first."""
        schema_texts = []
        for reference in schema.get("references") or ():
            subject, version = (
                quote(str(reference[key]), safe="") for key in ("subject", "version")
            )
            path = f"subjects/{subject}/versions/{version}?deleted=true"
            if path not in visited_paths:
                visited_paths.add(path)
                if referenced_schema := await self._fetch_schema(session, path):
                    schema_texts += [
                        *await self._fetch_references(session, referenced_schema, visited_paths),
                        referenced_schema["schema"],
                    ]
        return schema_texts

    async def _fetch_schema(
        self, session: aiohttp.ClientSession, path: str
    ) -> dict[str, Any] | None:
        """Return the schema at `path`, or None if the registry reports that it does not exist."""
        try:
            url = f"{self.url.rstrip('/')}/{path}"
            async with session.get(url, allow_redirects=False) as response:
                status, body = response.status, await response.read()
        except aiohttp.ClientSSLError as error:
            cause = f"cannot make a TLS connection to {self.url}: {error.os_error}."
            remedy = (
                "Pass its certificate authority with --schema-registry-ca-file, and check the "
                "URL's host."
            )
            raise RegistryError("registry_refused", cause, remedy) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = f"cannot reach {self.url}: {str(error) or 'no answer in time'}."
            raise RegistryError("registry_unavailable", cause, _UNAVAILABLE_REMEDY) from error
        payload = parse_json_object(body)
        if isinstance(payload, dict):
            if status == 200 and isinstance(payload.get("schema"), str):
                return payload
            if status == 404 and payload.get("error_code") in _NOT_FOUND_CODES:
                return None
        if status == 404 and path.startswith("schemas/guids/"):
            return None  # This registry has no GUIDs.
        cause = f"{self.url} answered {status}, with no schema, when asked for {path}."
        if status == 401:
            remedy = "Check --schema-registry-username and the password."
            raise RegistryError("registry_refused", cause, remedy)
        if status == 404 or status < 400:
            remedy = "Give the URL under which /schemas/ids/ is served."
            raise RegistryError("registry_refused", cause, remedy)
        raise RegistryError("registry_unavailable", cause, _UNAVAILABLE_REMEDY)


def _add_prefix(record: ConsumerRecord, data: bytes | None, header_name: str) -> bytes | None:
    """Return `data` prefixed with the schema reference in the header `header_name`, if any."""
    reference = dict(record.headers).get(header_name) if record.headers else None
    is_framed = data is not None and framing.parse_schema_id(reference) is not None
    return reference + data if is_framed and reference else data
