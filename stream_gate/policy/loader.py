"""Loads hand-written YAML files (policies and flows) into validated pydantic models."""

import re
from collections.abc import Hashable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from stream_gate.core.errors import RefusalError

MAX_FILE_BYTES = 2**20
# Matches a Unicode space in the indentation or around a line's first key. Such spaces are allowed
# in values and comments.
_SPECIAL_SPACE_PATTERN = re.compile(
    r"[ -]*+(?:\w++:? *+)?([\xa0\u2000-\u200b\u202f\u3000])", re.ASCII
)


class _StringScalarLoader(yaml.SafeLoader):
    """A YAML loader that parses every scalar except null as a string, for pydantic to convert.

    YAML 1.1's implicit types would parse the language `no` as false and the version `1.10` as 1.1.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first_char: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first_char, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    # A tag such as `!!bool` would do the same conversion, so such tags are rejected.
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        tag: constructor
        for tag, constructor in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag.endswith(":merge"):
                raise yaml.MarkedYAMLError(None, None, "a key must be a name", key.start_mark)
            if key.value in seen_keys:
                message = f"the key {key.value!r} is repeated"
                raise yaml.MarkedYAMLError(None, None, message, key.start_mark)
            seen_keys.add(key.value)
        return super().construct_mapping(node, deep)


def load_yaml_model[Model: BaseModel](path: Path, model: type[Model], file_type: str) -> Model:
    """Load the YAML file at `path` as an instance of `model`.

    Raise `RefusalError` with the code `<file_type>_not_found`, or with `<file_type>_invalid` and a
    list of every problem.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        cause = f"cannot read {path}: {error.strerror}."
        raise RefusalError(f"{file_type}_not_found", cause, "Check the path.") from error

    try:
        return model.model_validate(
            _parse_yaml(content), context={"directory": path.absolute().parent}
        )
    except ValidationError as error:
        messages = format_validation_errors(error, model)
    except yaml.MarkedYAMLError as error:
        line_prefix = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        messages = [line_prefix + ", ".join(filter(None, [error.context, error.problem]))]
    except yaml.reader.ReaderError as error:
        messages = [f"position {error.position} is not UTF-8 text ({error.reason})"]
    except ValueError as error:
        messages = [str(error)]
    except RecursionError:
        messages = ["it nests too deeply"]
    cause = "\n  - ".join([f"{path} is not a valid {file_type} file:", *messages])
    raise RefusalError(f"{file_type}_invalid", cause, "Fix the file.")


def format_validation_errors(error: ValidationError, model: type[BaseModel]) -> list[str]:
    """Return a message for each problem in `error`, prefixed with its key path."""
    schema = model.model_json_schema()
    schemas = [schema, *schema.get("$defs", {}).values()]
    valid_keys = {key for subschema in schemas for key in subschema.get("properties", ())}
    return [_format_validation_error(details, valid_keys) for details in error.errors()]


def _format_validation_error(details: ErrorDetails, valid_keys: set[str]) -> str:
    key_path = ".".join(map(str, details["loc"]))
    if details["type"] == "extra_forbidden":
        key = str(details["loc"][-1])
        close_matches = get_close_matches(key, valid_keys - {key}, n=1, cutoff=0.75)
        return f"{key_path}: unknown key" + "".join(
            f"; did you mean {name}?" for name in close_matches
        )
    input_suffix = (
        f" (found {details['input'][:60]!r})" if isinstance(details["input"], str) else ""
    )
    message = details["msg"].removeprefix("Value error, ")
    # Pydantic's message would expose an internal class name.
    if details["type"] == "model_type":
        message = "it needs indented `key: value` lines, or {} for the defaults"
    return f"{key_path or 'the file'}: {message}{input_suffix}"


def _parse_yaml(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    _check_spaces(content)
    mapping = yaml.load(content, _StringScalarLoader)
    if not isinstance(mapping, dict):
        raise ValueError("it is empty" if mapping is None else "it holds no `key: value` lines")
    _check_aliases(mapping)
    return mapping


def _check_spaces(content: bytes) -> None:
    """Raise `ValueError` if `content` has a Unicode space in an indentation or around a key.

    YAML parses a no-break space as a letter, so it fails on a later line or not at all.
    """
    for line_number, line in enumerate(content.decode(errors="replace").split("\n"), start=1):
        if space_match := _SPECIAL_SPACE_PATTERN.match(line):
            raise ValueError(
                f"line {line_number}: it has a no-break or other special space "
                f"(U+{ord(space_match[1]):04X}), probably from pasted text; replace it with "
                "a plain space"
            )


def _check_aliases(mapping: dict[str, Any]) -> None:
    """Raise `ValueError` if nested aliases in `mapping` would exhaust memory when expanded."""
    queue: list[Any] = [mapping]
    for value in queue:
        if isinstance(value, dict | list):
            queue += value.values() if isinstance(value, dict) else value
        if len(queue) > MAX_FILE_BYTES:
            raise ValueError("its YAML aliases expand to too many values")
