"""The `stream-gate review` command: the review server, and subcommands for the same actions."""

import click

from stream_gate.cli.commands.review import decide, read, replay, serve, upgrade

_SUBCOMMANDS = (
    serve.serve,
    read.list_,
    read.show,
    read.export,
    decide.release,
    decide.reject,
    decide.remove,
    replay.replay,
    upgrade.upgrade_topics,
)


class _DefaultServeGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        has_no_subcommand = not args or (
            args[0].startswith("-") and args[0] not in ctx.help_option_names
        )
        return super().parse_args(ctx, ["serve", *args] if has_no_subcommand else args)


@click.group(cls=_DefaultServeGroup, commands=_SUBCOMMANDS)
def command() -> None:
    """Review quarantined documents, on a web page or from the shell.

    Without a subcommand, it serves the review page.
    """
