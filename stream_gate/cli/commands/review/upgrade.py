"""`review upgrade-topics`."""

from typing import TYPE_CHECKING

import click

from stream_gate.cli import options
from stream_gate.cli.commands.review.options import settings_options
from stream_gate.cli.commands.review.output import print_upgrade
from stream_gate.cli.commands.review.runner import run_with_service
from stream_gate.cli.terminal import print_json

if TYPE_CHECKING:
    from stream_gate.review.settings import ReviewSettings


@click.command("upgrade-topics")
@click.option("--apply", is_flag=True, help="Change the topics. Without it, this is a dry run.")
@settings_options
@options.json_option
def upgrade_topics(settings: ReviewSettings, apply: bool, as_json: bool) -> None:
    """Convert the topics of an earlier release.

    It makes them erase deleted text within 30 days, compacts the index topic, and builds the
    document state. Stop the gate first.
    """
    from stream_gate.review import topic_upgrade

    upgrade_report = run_with_service(
        settings, lambda service: topic_upgrade.upgrade_topics(service.cluster, apply=apply)
    )
    (print_json if as_json else print_upgrade)(upgrade_report)
