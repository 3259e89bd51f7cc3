"""Options for the Kafka connection and the gate's topic names."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from stream_gate.cli.options import ENV_PREFIX, option, split_values

if TYPE_CHECKING:
    from stream_gate.kafka.auth import SaslConfig, Secret, TlsConfig
    from stream_gate.kafka.connection import Connection
    from stream_gate.kafka.schema_registry import SchemaRegistry

Callback = Callable[..., Any]

# Secrets come from an environment variable or a file, never from an argument, which `ps` would
# expose.
_SASL_PASSWORD_ENVVAR = f"{ENV_PREFIX}SASL_PASSWORD"
_OAUTH_TOKEN_ENVVAR = f"{ENV_PREFIX}OAUTH_TOKEN"
_KEY_PASSWORD_ENVVAR = f"{ENV_PREFIX}TLS_KEY_PASSWORD"
_REGISTRY_PASSWORD_ENVVAR = f"{ENV_PREFIX}SCHEMA_REGISTRY_PASSWORD"
SECRET_VARIABLES = (
    _SASL_PASSWORD_ENVVAR,
    _OAUTH_TOKEN_ENVVAR,
    _KEY_PASSWORD_ENVVAR,
    _REGISTRY_PASSWORD_ENVVAR,
)

_FILE_TYPE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
_CONNECTION_OPTIONS: dict[str, dict[str, Any]] = {
    "--tls/--no-tls": {
        "default": None,
        "help": "Whether to use TLS. [default: on if any TLS or SASL option is set]",
    },
    "--tls-ca-file": {
        "type": _FILE_TYPE,
        "help": "A PEM certificate authority to trust instead of the system's.",
    },
    "--tls-cert-file": {"type": _FILE_TYPE, "help": "The PEM client certificate, for mutual TLS."},
    "--tls-key-file": {"type": _FILE_TYPE, "help": "The PEM key of the client certificate."},
    "--tls-key-password-file": {
        "type": _FILE_TYPE,
        "help": f"A file with the key's password. Or set {_KEY_PASSWORD_ENVVAR}.",
    },
    "--sasl-mechanism": {
        "type": click.Choice(_SASL_MECHANISMS, case_sensitive=False),
        "help": "How to authenticate.",
    },
    "--sasl-username": {"help": "The SASL user name, or the OAuth client id."},
    "--sasl-password-file": {
        "type": _FILE_TYPE,
        "help": f"A file with the SASL password. Or set {_SASL_PASSWORD_ENVVAR}.",
    },
    "--oauth-token-file": {
        "type": _FILE_TYPE,
        "help": (
            f"A file with the OAuth token, read for each connection. Or set {_OAUTH_TOKEN_ENVVAR}."
        ),
    },
    "--oauth-token-url": {
        "help": "The OAuth token endpoint. The SASL password is sent as the client secret."
    },
    "--oauth-scope": {"help": "The scope to request from --oauth-token-url."},
    "--schema-registry": {
        "metavar": "URL",
        "help": "A Schema Registry, for reading Avro and JSON Schema records.",
    },
    "--schema-registry-username": {"help": "The registry's user name, for basic authentication."},
    "--schema-registry-password-file": {
        "type": _FILE_TYPE,
        "help": f"A file with the registry's password. Or set {_REGISTRY_PASSWORD_ENVVAR}.",
    },
    "--schema-registry-ca-file": {
        "type": _FILE_TYPE,
        "help": "A PEM certificate authority to trust for the registry.",
    },
    "--schema-registry-mutual-tls": {
        "is_flag": True,
        "help": "Present --tls-cert-file to the registry too.",
    },
    "--oauth-extension": {
        "multiple": True,
        "metavar": "NAME=VALUE",
        "help": "A SASL extension, such as logicalCluster=ID. Repeat it, or use commas.",
    },
    "--request-timeout": {
        "type": click.FloatRange(min=1),
        "default": 30.0,
        "metavar": "SECONDS",
        "help": "How long a broker may take to answer before the request is retried.",
    },
}
_PRODUCER_OPTIONS: dict[str, dict[str, Any]] = {
    "--compression": {
        "type": click.Choice(["zstd", "snappy", "lz4", "gzip", "none"]),
        "default": "zstd",
        "help": "The codec for the records that the gate writes.",
    },
    "--max-request-bytes": {
        "type": click.IntRange(min=2**16),
        "default": 100 * 2**20,
        "metavar": "N",
        "help": "The largest request that the brokers accept.",
    },
}

group_option = option("--group", default="stream-gate", help="The gate's consumer group.")
volatile_fields_option = option(
    "--volatile-field",
    "volatile_fields",
    multiple=True,
    metavar="PATH",
    callback=lambda _context, _option, values: tuple(split_values(values)),
    help="A field that may change in a failed update without removing the indexed version. Can be "
    "repeated.",
)


def connection_options(
    *, required: bool = True, include_producer: bool = False
) -> Callable[[Callback], Callback]:
    """Add --broker and the TLS and SASL options. The command receives `connection`.

    `connection` is None if --broker is optional and omitted. `include_producer` also adds the
    producer options.
    """
    flags = _CONNECTION_OPTIONS | _PRODUCER_OPTIONS if include_producer else _CONNECTION_OPTIONS

    def add_options(command: Callback) -> Callback:
        @wraps(command)
        def invoke_with_connection(broker: str | None, **kwargs: Any) -> Any:
            names = (flag[2:].split("/")[0].replace("-", "_") for flag in flags)
            option_values = {name: kwargs.pop(name) for name in names}
            connection = None if broker is None else _build_connection(broker, option_values)
            return command(connection=connection, **kwargs)

        for flag, option_kwargs in reversed(flags.items()):
            option(flag, **option_kwargs)(invoke_with_connection)
        help_text = "The Kafka bootstrap servers, separated by commas."
        return option("--broker", required=required, metavar="HOST:PORT", help=help_text)(
            invoke_with_connection
        )

    return add_options


def topic_options(command: Callback) -> Callback:
    """Add the topic name options, --identity and --key-scope. The command receives `topics`."""

    @option(
        "--input-topic",
        multiple=True,
        default=["docs.raw"],
        help="The topic to read. For several, repeat the option or use commas.",
    )
    @option(
        "--output-prefix",
        default="docs",
        help="The output topics are PREFIX.pass, PREFIX.flag, PREFIX.quarantine and PREFIX.reject.",
    )
    @option(
        "--index-topic",
        help="A topic for indexers, with the documents to index and tombstones for those to "
        "delete, in order.",
    )
    @option(
        "--identity",
        type=click.Choice(["key", "id"]),
        help="What identifies a document: the Kafka key, or the document's id. [default: the key, "
        "with a warning if different ids or URLs share a key]",
    )
    @option(
        "--key-scope",
        type=click.Choice(["topic", "global"]),
        help="With several input topics: whether a key identifies a document within its topic, or "
        "in all of them. [default: global, with a warning if two topics have the same key]",
    )
    @wraps(command)
    def invoke_with_topics(
        input_topic: tuple[str, ...],
        output_prefix: str,
        index_topic: str | None,
        identity: str | None,
        key_scope: str | None,
        **kwargs: Any,
    ) -> Any:
        from stream_gate.topics.identity import IdentityMode, KeyScope
        from stream_gate.topics.names import Topics

        input_topics = tuple(dict.fromkeys(split_values(input_topic)))
        identity_mode = IdentityMode(identity) if identity else None
        topics = Topics(
            input_topics,
            output_prefix,
            index_topic or None,
            identity_mode,
            KeyScope(key_scope) if key_scope else None,
        )
        return command(topics=topics, **kwargs)

    return invoke_with_topics


def http_option(default: str, help_text: str) -> Callable[[Callback], Callback]:
    """Add --http. The command receives `http`, a `(host, port)` tuple."""
    return option(
        "--http", default=default, callback=_parse_address, metavar="HOST:PORT", help=help_text
    )


def log_options(command: Callback) -> Callback:
    """Add --log-level and --log-format, and configure logging before the command runs."""
    levels = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)

    @option("--log-level", type=levels, default="info", help="The lowest level to log.")
    @option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default="text",
        help="The log's format.",
    )
    @wraps(command)
    def invoke_with_logging(log_level: str, log_format: str, **kwargs: Any) -> Any:
        from stream_gate.runtime import logs

        logs.configure_logging(log_level, log_format)
        return command(**kwargs)

    return invoke_with_logging


def _parse_address(_context: click.Context, _option: click.Parameter, text: str) -> tuple[str, int]:
    try:
        url_parts = urlsplit(f"//{text}")
        if url_parts.hostname and url_parts.port is not None:
            return url_parts.hostname, url_parts.port
    except ValueError:
        pass
    raise click.BadParameter("give HOST:PORT, such as 127.0.0.1:6066.")


def _build_connection(broker: str, option_values: dict[str, Any]) -> Connection:
    from stream_gate.kafka.connection import Connection

    passthrough_names = ("request_timeout", "compression", "max_request_bytes")
    settings = {name: option_values[name] for name in passthrough_names if name in option_values}
    return Connection(
        broker,
        _build_tls_config(option_values),
        _build_sasl_config(option_values),
        registry=_build_schema_registry(option_values),
        **settings,
    )


def _build_schema_registry(option_values: dict[str, Any]) -> SchemaRegistry | None:
    from stream_gate.kafka.auth import TlsConfig
    from stream_gate.kafka.schema_registry import SchemaRegistry

    url, username = option_values["schema_registry"], option_values["schema_registry_username"]
    password = _resolve_secret(
        option_values["schema_registry_password_file"], _REGISTRY_PASSWORD_ENVVAR
    )
    if not url:
        if password or any(
            option_values[name] for name in option_values if name.startswith("schema_registry")
        ):
            raise click.UsageError("Schema Registry options are set, but --schema-registry is not.")
        return None
    if bool(username) != bool(password):
        raise click.UsageError("--schema-registry-username and its password must be set together.")
    tls = TlsConfig(ca_file=option_values["schema_registry_ca_file"])
    if option_values["schema_registry_mutual_tls"]:
        if not option_values["tls_cert_file"]:
            raise click.UsageError("--schema-registry-mutual-tls needs --tls-cert-file.")
        tls = replace(_build_tls_config(option_values) or tls, ca_file=tls.ca_file)
    return SchemaRegistry(url=url, tls=tls, username=username, password=password)


def _build_tls_config(option_values: dict[str, Any]) -> TlsConfig | None:
    from stream_gate.kafka.auth import TlsConfig

    files = {name: option_values[f"tls_{name}"] for name in ("ca_file", "cert_file", "key_file")}
    if files["key_file"] and not files["cert_file"]:
        raise click.UsageError("--tls-key-file needs --tls-cert-file.")
    if option_values["tls"] is False and any(files.values()):
        raise click.UsageError("--no-tls cannot be used with the other TLS options.")
    # SASL implies TLS, so credentials are sent in plaintext only with an explicit --no-tls.
    is_tls_implied = option_values["tls"] is None and (
        option_values["sasl_mechanism"] or any(files.values())
    )
    if not (option_values["tls"] or is_tls_implied):
        return None
    return TlsConfig(
        **files,
        key_password=_resolve_secret(option_values["tls_key_password_file"], _KEY_PASSWORD_ENVVAR),
    )


def _build_sasl_config(option_values: dict[str, Any]) -> SaslConfig | None:
    from stream_gate.kafka.auth import SaslConfig

    mechanism, username = option_values["sasl_mechanism"], option_values["sasl_username"]
    url = option_values["oauth_token_url"]
    password = _resolve_secret(option_values["sasl_password_file"], _SASL_PASSWORD_ENVVAR)
    token = _resolve_secret(option_values["oauth_token_file"], _OAUTH_TOKEN_ENVVAR)
    if not mechanism:
        if username or url or password or token or option_values["oauth_extension"]:
            raise click.UsageError("Credentials are set, but --sasl-mechanism is not.")
        return None
    uses_token = mechanism == "OAUTHBEARER" and not url
    secret = token if uses_token else password
    if secret is None:
        sources = (
            f"--oauth-token-url, --oauth-token-file or {_OAUTH_TOKEN_ENVVAR}"
            if uses_token
            else f"--sasl-password-file or {_SASL_PASSWORD_ENVVAR}"
        )
        raise click.UsageError(f"{mechanism} needs {sources}.")
    extensions = tuple(filter(None, ",".join(option_values["oauth_extension"]).split(",")))
    return SaslConfig(
        mechanism=mechanism,
        secret=secret,
        username=username,
        token_url=url,
        scope=option_values["oauth_scope"],
        extensions=extensions,
    )


def _resolve_secret(file: Path | None, envvar: str) -> Secret | None:
    from stream_gate.kafka.auth import Secret

    source = file or os.environ.get(envvar)
    return Secret(source) if source else None
