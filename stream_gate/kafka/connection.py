"""Cluster connection settings, and the factory for every Kafka client."""

import logging
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.kafka.auth import SaslConfig, TlsConfig
from stream_gate.kafka.private import internals, patches
from stream_gate.kafka.schema_registry import SchemaRegistry

# The broker's default `socket.request.max.bytes`. Each topic's `max.message.bytes` is the effective
# limit.
MAX_REQUEST_BYTES = 100 * 2**20
FETCH_BYTES = 4 * 2**20

_ADDRESS_PATTERN = re.compile(
    r"(\[[0-9A-Fa-f:.]+\]|[\w-]{1,63}(\.[\w-]{1,63})*\.?)(:(?P<port>\d{1,5}))?"
)
_SASL_ERRORS = (
    errors.AuthenticationFailedError,
    errors.IllegalSaslStateError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
)

# We report aiokafka's errors ourselves. Without a handler, Python would also log each retry.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


@dataclass(frozen=True, slots=True)
class Connection:
    """Connection settings for a cluster. `brokers` is a comma-separated list of `HOST:PORT`.

    Call `check_connectivity` once first, because aiokafka's connection error omits the cause.
    """

    brokers: str
    tls: TlsConfig | None = None
    sasl: SaslConfig | None = None
    request_timeout: float = 30.0
    registry: SchemaRegistry | None = None
    compression: str = "zstd"
    max_request_bytes: int = MAX_REQUEST_BYTES

    def __post_init__(self) -> None:
        for address in self._addresses:
            match = _ADDRESS_PATTERN.fullmatch(address)
            if not match or not 0 < int(match["port"] or 9092) < 2**16:
                # Text before an @ may be a password, which may contain commas.
                masked_address = (
                    f"...@{self.brokers.rpartition('@')[2]}" if "@" in self.brokers else address
                )
                cause = f"{masked_address!r} is not a valid broker address."
                remedy = "Use HOST:PORT, with no scheme or user name. Separate several with commas."
                raise RefusalError("broker_invalid", cause, remedy)

    @property
    def registry_is_down(self) -> bool:
        return bool(self.registry and self.registry.is_down)

    def create_consumer(self, *topics: str, **settings: Any) -> AIOKafkaConsumer:
        """Create a `read_committed` consumer.

        It starts at the earliest offset, without auto-commit.
        """
        defaults = {
            "isolation_level": "read_committed",
            "auto_offset_reset": "earliest",
            "enable_auto_commit": False,
            "fetch_max_bytes": FETCH_BYTES,
        }
        return AIOKafkaConsumer(*topics, **(self._build_client_settings() | defaults | settings))

    def create_producer(self, **settings: Any) -> AIOKafkaProducer:
        """Create an idempotent producer with `acks=all`."""
        defaults = {
            "enable_idempotence": True,
            "compression_type": None if self.compression == "none" else self.compression,
            "max_request_size": self.max_request_bytes,
        }
        return AIOKafkaProducer(**(self._build_client_settings() | defaults | settings))

    @asynccontextmanager
    async def open_admin_client(self) -> AsyncIterator[AIOKafkaAdminClient]:
        client = AIOKafkaAdminClient(**self._build_client_settings())
        try:
            await client.start()
            yield client
        finally:
            await client.close()

    async def fetch_cluster_id(self) -> str:
        async with self.open_admin_client() as admin:
            return str((await admin.describe_cluster()).get("cluster_id"))

    async def check_connectivity(self) -> None:
        """Raise a `GateError` that names the cause unless a broker accepts the connection."""
        if self.registry:
            await self.registry.check_connectivity()
        settings = self._build_client_settings() | {"request_timeout_ms": 10_000}
        del settings["bootstrap_servers"]
        failures = []
        for host, port in internals.parse_addresses(self._addresses):
            try:
                await internals.probe_broker(host, port, settings)
            except (OSError, errors.KafkaError) as error:
                failures.append(self._translate_error(f"{host}:{port}", error))
            else:
                return
        raise max(failures, key=lambda failure: isinstance(failure, RefusalError))

    @property
    def _addresses(self) -> list[str]:
        return [address.strip() for address in self.brokers.split(",")]

    def _build_client_settings(self) -> dict[str, Any]:
        patches.install_patches()
        transport = "SSL" if self.tls else "PLAINTEXT"
        return {
            "bootstrap_servers": self._addresses,
            "client_id": "stream-gate",
            "request_timeout_ms": int(self.request_timeout * 1000),
            "security_protocol": f"SASL_{transport}" if self.sasl else transport,
            "ssl_context": self.tls.create_ssl_context() if self.tls else None,
            **(self.sasl.build_client_settings() if self.sasl else {}),
        }

    def _translate_error(self, address: str, error: Exception) -> GateError:
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = f"the certificate of {address} failed verification: {error.verify_message}."
            remedy = (
                "Pass its certificate authority with --tls-ca-file, and use a host name that the "
                "certificate covers."
            )
            return RefusalError("broker_not_trusted", cause, remedy)
        if isinstance(error, _SASL_ERRORS):
            cause = f"{address} rejected the credentials: {error}."
            remedy = "Check --sasl-mechanism, the user name and the secret."
            return RefusalError("authentication_failed", cause, remedy)
        if isinstance(error, ssl.SSLError | ConnectionResetError | errors.KafkaError):
            cause = f"{address} closed the connection ({error.__cause__ or error!r})."
            remedy = (
                "Check that this is a TLS listener, and that it trusts --tls-cert-file."
                if self.tls
                else (
                    "Check that it is a Kafka broker, and whether it needs --tls or "
                    "--sasl-mechanism."
                )
            )
            return GateError("broker_unreachable", cause, remedy)
        cause = f"cannot connect to {address}: {str(error) or 'no answer in time'}."
        return GateError("broker_unreachable", cause, "Check --broker, and that Kafka is running.")
