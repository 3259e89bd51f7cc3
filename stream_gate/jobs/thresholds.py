"""Parsing of the overrides that `--threshold`, `--gate` and `--cleaning` give."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import ValidationError

from stream_gate.core.errors import RefusalError
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.core.verdict import QualityAction
from stream_gate.policy.blocks import Cleaning, ConfigBlock, Gates, Threshold
from stream_gate.policy.loader import format_validation_errors
from stream_gate.policy.schema import QualityPolicy
from stream_gate.policy.validation import combine_errors
from stream_gate.signals.registry import SIGNALS

_SYNTAX_HINTS = {
    "threshold": "Write SIGNAL:min=X,max=Y,action=A, such as word_count:min=50,max=20000 "
    "(decimals: 0.25).",
    "gate": "Write GATE:min=X,max=Y,action=A, such as too_short:min=30,action=flag.",
    "cleaning": f"Write KIND=on or KIND=off. The kinds are {', '.join(NoiseKind)}.",
}
_UNAPPROVED_FIELDS = {"approved": False, "approval": None}


def parse_thresholds(specs: Iterable[str]) -> tuple[Threshold, ...]:
    return tuple(map(_parse_threshold, specs))


def format_threshold(threshold: Threshold) -> str:
    """Format `threshold` as a spec that round-trips through `parse_thresholds`."""
    bounds = {"min": threshold.min, "max": threshold.max}
    assignments = [
        f"{name}={bound!r}".removesuffix(".0")
        for name, bound in bounds.items()
        if bound is not None
    ]
    if threshold.action != QualityAction.REJECT:
        assignments.append(f"action={threshold.action}")
    return f"{threshold.signal}:{','.join(assignments)}"


def override_thresholds(policy: QualityPolicy, thresholds: Sequence[Threshold]) -> QualityPolicy:
    """Return an unapproved copy of `policy` where `thresholds` replace those on their signals."""
    if not thresholds:
        return policy
    if errors := list(find_threshold_errors(thresholds)):
        raise combine_errors(errors)
    overridden_signals = {threshold.signal for threshold in thresholds}
    retained_thresholds = [
        threshold for threshold in policy.thresholds if threshold.signal not in overridden_signals
    ]
    return policy.model_copy(
        update={"thresholds": (*retained_thresholds, *thresholds), **_UNAPPROVED_FIELDS}
    )


def find_threshold_errors(thresholds: Sequence[Threshold]) -> Iterator[RefusalError]:
    """Yield an error for each repeated signal, and for each ratio bound outside [0, 1]."""
    signal_names = [threshold.signal for threshold in thresholds]
    for signal_name in dict.fromkeys(
        signal_name for signal_name in signal_names if signal_names.count(signal_name) > 1
    ):
        cause = f"there are {signal_names.count(signal_name)} thresholds on {signal_name}."
        yield RefusalError(
            "threshold_invalid", cause, "Use one threshold, with both min and max if needed."
        )
    for threshold in thresholds:
        is_ratio = threshold.signal in SIGNALS and SIGNALS[threshold.signal].units == "ratio"
        if is_ratio and not all(0 <= (bound or 0) <= 1 for bound in (threshold.min, threshold.max)):
            cause = f"{format_threshold(threshold)}: {threshold.signal} is a ratio, from 0 to 1."
            yield RefusalError("threshold_invalid", cause, "Write 15% as 0.15.")


def override_gates(policy: QualityPolicy, specs: Sequence[str]) -> QualityPolicy:
    """Return an unapproved copy of `policy` with `specs` applied to its gates.

    Settings in `policy.rules` still take precedence.
    """
    if not specs:
        return policy
    gates, seen_names = policy.gates.model_dump(), set()
    for spec in specs:
        gate_name, settings = _split_spec(spec, "gate")
        if gate_name in seen_names:
            raise _build_spec_error("gate", f"{gate_name} is given twice.")
        seen_names.add(gate_name)
        setting_keys = (
            get_setting_keys(getattr(policy.gates, gate_name)) if gate_name in gates else {}
        )
        gates[gate_name] = gates.get(gate_name, {}) | {
            setting_keys.get(key, key): value for key, value in settings.items()
        }
    try:
        updated_gates = Gates.model_validate(gates)
        for rule in policy.rules or ():
            rule.merge_gates(updated_gates)
    except ValidationError as error:
        raise _build_spec_error(
            "gate", f"{'; '.join(format_validation_errors(error, Gates))}."
        ) from error
    except ValueError as error:
        raise _build_spec_error("gate", f"with this change, {error}.") from error
    return policy.model_copy(update={"gates": updated_gates, **_UNAPPROVED_FIELDS})


def override_cleaning(policy: QualityPolicy, specs: Sequence[str]) -> QualityPolicy:
    """Return an unapproved copy of `policy` with each `KIND=on` or `KIND=off` in `specs` applied.

    A rule with its own `cleaning` still takes precedence.
    """
    if not specs:
        return policy
    settings: dict[str, bool] = {}
    for spec in specs:
        kind, _, value = map(str.strip, spec.partition("="))
        if kind not in NoiseKind or value not in ("on", "off"):
            raise _build_spec_error("cleaning", f"{spec!r} is not a cleaning setting.")
        if kind in settings:
            raise _build_spec_error("cleaning", f"{kind} is given twice.")
        settings[kind] = value == "on"
    kinds = tuple(kind for kind in NoiseKind if settings.get(kind, kind in policy.cleaning.remove))
    return policy.model_copy(update={"cleaning": Cleaning(remove=kinds), **_UNAPPROVED_FIELDS})


def get_setting_keys(gate: ConfigBlock) -> dict[str, str]:
    """Map each of `min`, `max` and `action` that `gate` supports to its full field name."""
    keys = {key.partition("_")[0]: key for key in type(gate).model_fields}
    return {
        short_key: key for short_key, key in keys.items() if short_key in ("min", "max", "action")
    }


def _parse_threshold(spec: str) -> Threshold:
    signal, settings = _split_spec(spec, "threshold")
    if "signal" in settings:
        raise _build_spec_error("threshold", f"{spec!r} sets something twice.")
    try:
        return Threshold.model_validate({"signal": signal, **settings})
    except ValidationError as error:
        cause = f"{spec!r}: {'; '.join(format_validation_errors(error, Threshold))}."
        raise _build_spec_error("threshold", cause) from error


def _split_spec(spec: str, kind: str) -> tuple[str, dict[str, str]]:
    name, _, settings_text = spec.rpartition(":")
    pairs = [
        [token.strip() for token in setting.split("=")] for setting in settings_text.split(",")
    ]
    if not name or any(len(pair) != 2 for pair in pairs):
        raise _build_spec_error(kind, f"{spec!r} is not a {kind}.")
    settings = {pair[0]: pair[1] for pair in pairs}
    if len(settings) < len(pairs):
        raise _build_spec_error(kind, f"{spec!r} sets something twice.")
    return name.strip(), settings


def _build_spec_error(kind: str, cause: str) -> RefusalError:
    return RefusalError(f"{kind}_invalid", cause, _SYNTAX_HINTS[kind])
