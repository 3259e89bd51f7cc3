"""Options shared by several commands."""

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from stream_gate.pipeline.decoding.record_formats import DEFAULT_FIELD_PATHS, RECORD_FORMATS

ENV_PREFIX = "STREAM_GATE_"


def option[Command: Callable[..., Any]](
    flag: str, *names: str, **option_kwargs: Any
) -> Callable[[Command], Command]:
    """Return a click option that can also be set with `STREAM_GATE_<FLAG>`."""
    envvar = (
        ENV_PREFIX + flag.split("/", maxsplit=1)[0].removeprefix("--").replace("-", "_").upper()
    )
    return click.option(flag, *names, envvar=envvar, **{"show_default": True, **option_kwargs})


json_option = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
inputs_argument = click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
overwrite_option = option("--overwrite", is_flag=True, help="Replace earlier output.")
allow_unvalidated_option = option(
    "--allow-unvalidated-policy",
    is_flag=True,
    help="Run a policy that is not approved. Every verdict records this in policy_status.",
)
languages_option = option(
    "--languages", metavar="en,de|any", help="The languages to accept. Overrides the policy."
)
min_words_option = option(
    "--min-words",
    type=click.IntRange(min=0),
    metavar="N",
    help="The minimum number of words in a document. Overrides the policy's too_short gate.",
)
gate_option = option(
    "--gate",
    "gates",
    multiple=True,
    metavar="GATE:min=X,max=Y,action=A",
    help="Change a built-in gate's limit or action. Can be repeated.",
)
cleaning_option = option(
    "--cleaning",
    multiple=True,
    metavar="KIND=on|off",
    help="Switch the removal of a kind of noise on or off. Can be repeated.",
)
text_format_option = option(
    "--text-format",
    type=click.Choice(["auto", "text", "html"]),
    help="Whether the text is HTML. auto detects it for each document. Overrides the policy's "
    "text_format.",
)
workers_option = option(
    "--workers",
    type=click.IntRange(min=1),
    default=1,
    help="The number of processes. It does not affect the result.",
)
all_signals_option = option(
    "--all-signals", is_flag=True, help="Measure all signals and add them to each verdict."
)
strip_boilerplate_option = option(
    "--strip-boilerplate",
    is_flag=True,
    help="Add clean_text, the text without boilerplate, to each verdict.",
)


def split_values(values: Iterable[str]) -> list[str]:
    """Return the individual `values` of a repeatable option, split at commas and whitespace."""
    return " ".join(values).replace(",", " ").split()


def threshold_option[Command: Callable[..., Any]](help_text: str) -> Callable[[Command], Command]:
    """Add --threshold. The command receives `thresholds`, to pass to `parse_thresholds`."""
    metavar = "SIGNAL:min=X,max=Y,action=A"
    return option("--threshold", "thresholds", multiple=True, metavar=metavar, help=help_text)


def policy_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --policy and the options that override it.

    The command receives `policy`, a `QualityPolicy`.
    """

    @option(
        "--policy",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A policy file. [default: the built-in gates and detector]",
    )
    @min_words_option
    @languages_option
    @text_format_option
    @wraps(command)
    def invoke_with_policy(*, policy: Path | None, **kwargs: Any) -> Any:
        from stream_gate.policy.schema import QualityPolicy

        overrides = {name: kwargs.pop(name) for name in ("min_words", "languages", "text_format")}
        return command(policy=QualityPolicy.from_options(policy, **overrides), **kwargs)

    return invoke_with_policy


_FIELD_DESCRIPTIONS = {
    "text": "the text. Any field name may be a dotted path",
    "id": "the document's id",
    "source": "the source",
    "url": "the URL",
    "language": "the declared language",
    "language_confidence": "the confidence in that language",
    "status": "the HTTP status of the fetch",
}


def field_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --format and the --*-field options. The command receives `fields`, a `Fields`."""

    @wraps(command)
    def invoke_with_fields(**kwargs: Any) -> Any:
        from stream_gate.pipeline.records import Fields

        field_names = {field: kwargs.pop(f"{field}_field") for field in _FIELD_DESCRIPTIONS}
        return command(fields=Fields(**field_names, format=kwargs.pop("format")), **kwargs)

    wrapper: Callable[..., Any] = invoke_with_fields
    for field, description in reversed(_FIELD_DESCRIPTIONS.items()):
        flag = f"--{field.replace('_', '-')}-field"
        help_text = f"The field with {description}.  [default: {DEFAULT_FIELD_PATHS[field]}]"
        wrapper = option(flag, metavar="NAME", help=help_text)(wrapper)
    help_text = (
        "The tool that wrote the records. Sets the default field names and how they are nested."
    )
    return option("--format", type=click.Choice(list(RECORD_FORMATS)), help=help_text)(wrapper)
