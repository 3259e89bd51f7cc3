"""`review serve`, which runs the review server."""

import asyncio
from ipaddress import ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_gate.cli import options
from stream_gate.cli.commands.review.options import reviewer_option, settings_options, where_option
from stream_gate.cli.kafka_options import http_option, log_options

if TYPE_CHECKING:
    from stream_gate.policy.schema import QualityPolicy
    from stream_gate.review.field_filter import FieldFilter
    from stream_gate.review.settings import ReviewSettings


@click.command()
@http_option("127.0.0.1:6067", "Where to serve the page, /metrics, /healthz and /readyz.")
@options.option(
    "--tokens-file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A file with one NAME:TOKEN line for each reviewer. FIELD=VALUE conditions after a token "
    "limit that reviewer to the matching records. Changes take effect without a restart.",
)
@options.option(
    "--identity-header",
    metavar="NAME",
    help="The header in which an authenticating proxy sends the reviewer's name.",
)
@options.option(
    "--trusted-proxy",
    multiple=True,
    metavar="CIDR",
    help="The address range of that proxy. Can be repeated.",
)
@options.option(
    "--allowed-host",
    multiple=True,
    metavar="NAME",
    help="A host name that browsers use to reach the page. Can be repeated.",
)
@where_option
@reviewer_option
@options.policy_options
@settings_options
@log_options
def serve(
    settings: ReviewSettings,
    policy: QualityPolicy,
    http: tuple[str, int],
    trusted_proxy: tuple[str, ...],
    allowed_host: tuple[str, ...],
    field_filter: FieldFilter,
    **access_kwargs: Any,
) -> None:
    """Serve the review page.

    Pass the gate's --policy, so that the page marks removed text and masks sensitive data the same
    way as the gate. --where limits every reviewer to the matching records.
    """
    from stream_gate.gate import Gate
    from stream_gate.review.web.access_control import AccessControl, parse_hostname
    from stream_gate.review.web.server import ReviewServer

    try:
        proxies = tuple(
            ip_network(cidr, strict=False) for cidr in options.split_values(trusted_proxy)
        )
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--trusted-proxy") from error
    hosts = tuple(map(parse_hostname, options.split_values(allowed_host)))
    access_control = AccessControl(
        trusted_proxies=proxies, allowed_hosts=hosts, field_limit=field_filter, **access_kwargs
    )
    asyncio.run(ReviewServer(settings, http, access_control, Gate(policy, purpose="inspect")).run())
