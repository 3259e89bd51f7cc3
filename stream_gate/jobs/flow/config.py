"""The schema of the flow file. The `plan` module checks whether a parsed flow can run."""

import glob
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stream_gate.jobs.profile.curves import BandSearch
from stream_gate.jobs.profile.run import DEFAULT_SAMPLE_SIZE
from stream_gate.pipeline.decoding.record_formats import RECORD_FORMATS
from stream_gate.pipeline.records import Fields
from stream_gate.policy.blocks import ConfigBlock, Count, Gates, Ratio, Threshold
from stream_gate.policy.duplicates import DuplicatesConfig
from stream_gate.policy.loader import load_yaml_model
from stream_gate.policy.pins import FilePath, TokenizerPin

NonEmptyString = Annotated[str, StringConstraints(min_length=1)]
_DEFAULT_BAND_SEARCH = BandSearch()


def _coerce_to_sequence(value: Any) -> Any:
    return [value] if isinstance(value, str) else () if value is None else value


def _resolve_input_pattern(pattern: str, info: ValidationInfo) -> str:
    base_directory = str((info.context or {}).get("directory", Path.cwd()))
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    path = Path(base_directory, pattern)
    return str(path if os.path.lexists(path) else Path(glob.escape(base_directory), pattern))


# One file, glob pattern or directory, or a list of them.
InputPatterns = Annotated[
    tuple[Annotated[NonEmptyString, AfterValidator(_resolve_input_pattern)], ...],
    BeforeValidator(_coerce_to_sequence),
]


class CorpusConfig(ConfigBlock):
    input: Annotated[InputPatterns, Field(min_length=1)]
    language: NonEmptyString
    langpack_dir: FilePath | None = None
    format: Literal[tuple(RECORD_FORMATS)] | None = None  # type: ignore[valid-type]
    text_field: NonEmptyString | None = None
    id_field: str | None = None
    source_field: str | None = None
    url_field: str | None = None
    language_field: str | None = None
    language_confidence_field: str | None = None
    status_field: str | None = None

    @property
    def fields(self) -> Fields:
        field_names = (
            (key.removesuffix("_field"), value) for key, value in self if key.endswith("_field")
        )
        return Fields(**dict(field_names), format=self.format)


class StepConfig(ConfigBlock):
    """A step's settings. A step runs if it is present in the file and `enabled` is not false."""

    enabled: bool = True


class KeepRates(ConfigBlock):
    min_keep_rate: Ratio = _DEFAULT_BAND_SEARCH.min_keep_rate
    max_keep_rate: Ratio = _DEFAULT_BAND_SEARCH.max_keep_rate

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.min_keep_rate > self.max_keep_rate:
            raise ValueError("min_keep_rate is above max_keep_rate")
        return self


class ProfileStep(StepConfig):
    sample_size: Annotated[Count, Field(gt=0)] = DEFAULT_SAMPLE_SIZE
    band_search: KeepRates = KeepRates()
    policy: FilePath | None = None


class HeuristicFilters(ConfigBlock):
    approved_policy: FilePath | None = None
    allow_unvalidated_policy: bool = False


class FilterStep(StepConfig):
    heuristic_filters: HeuristicFilters = HeuristicFilters()
    gates: Gates | None = None
    duplicates: DuplicatesConfig | None = None
    all_signals: bool = False
    strip_boilerplate: bool = False

    @field_validator("gates")
    @classmethod
    def _reject_target_languages(cls, gates: Gates | None) -> Gates | None:
        if gates and gates.off_target_language.target_languages:
            raise ValueError("set the target languages with corpus.language")
        return gates


class DecontaminationStep(StepConfig):
    holdout: InputPatterns = ()
    text_field: NonEmptyString | None = None
    # Below 0.7, the index could have false negatives.
    threshold: Annotated[float, Field(ge=0.7, le=1)] = 0.8


class SubsetStep(StepConfig):
    token_budgets: Annotated[
        tuple[Annotated[int, Field(gt=0, lt=2**63)], ...], BeforeValidator(_coerce_to_sequence)
    ] = ()
    tokenizer: TokenizerPin | None = None
    seed: int = 0

    @model_validator(mode="after")
    def _require_budgets(self) -> Self:
        if self.enabled and not self.token_budgets:
            raise ValueError("token_budgets must list at least one budget")
        return self

    @field_validator("token_budgets", mode="before")
    @classmethod
    def _reject_digit_separators(cls, budgets: Any) -> Any:
        # YAML parses [1,500,000] as three budgets, and 2.000 as the number 2.
        for budget in map(str, budgets if isinstance(budgets, list) else [budgets]):
            if "." in budget or (budget.isdigit() and (len(budget) < 4 or budget[0] == "0")):
                raise ValueError(f"{budget!r}: give 1000 or more, as 1500000 or 1_500_000")
        return budgets


class StepsConfig(ConfigBlock):
    """The settings of each step, in execution order."""

    ingest: StepConfig = StepConfig(enabled=False)
    profile: ProfileStep = ProfileStep(enabled=False)
    filter: FilterStep = FilterStep(enabled=False)
    audit: StepConfig = StepConfig(enabled=False)
    decontamination: DecontaminationStep = DecontaminationStep(enabled=False)
    subset: SubsetStep = SubsetStep(enabled=False)


class ApproveConfig(ConfigBlock):
    """The `approve` block. `approve_candidate` reports missing values, with all other errors."""

    candidate: FilePath | None = Field(default=None, alias="from")
    thresholds: Annotated[tuple[Threshold, ...], BeforeValidator(_coerce_to_sequence)] = ()
    approver: str | None = None
    evidence: str | None = None
    method: str = "manual"
    date: str | None = None
    verify_corpus: bool = True
    as_sample: bool = False


class FlowConfig(ConfigBlock):
    corpus: CorpusConfig
    output_root: FilePath
    steps: StepsConfig
    approve: ApproveConfig | None = None

    @field_validator("approve", mode="before")
    @classmethod
    def _coerce_null_approve(cls, block: Any) -> Any:
        """Treat a null `approve:` as empty, so that bad indentation cannot disable approval."""
        return {} if block is None else block

    @classmethod
    def load(cls, path: Path) -> Self:
        return load_yaml_model(path, cls, "flow")

    @property
    def enabled_steps(self) -> list[str]:
        return [name for name, step in self.steps if step.enabled]

    @property
    def has_explicit_policy(self) -> bool:
        return bool(self.approve or self.steps.filter.heuristic_filters.approved_policy)

    @property
    def approved_policy(self) -> Path:
        return self.output_root / "policy" / "approved_policy.yaml"

    def get_step_directory(self, step: str) -> Path:
        """Return the output directory of `step`.

        A profiling run without a policy filters into `PREVIEW_DIRECTORY`, so that the later run
        with the approved policy overwrites nothing.
        """
        if step == "filter" and self.steps.profile.enabled and not self.has_explicit_policy:
            return self.output_root / PREVIEW_DIRECTORY
        return self.output_root / STEP_DIRECTORIES[step]


PREVIEW_DIRECTORY = "preview"
STEP_DIRECTORIES = {
    "ingest": "ingested",
    "profile": "profile",
    "filter": "filtered",
    "decontamination": "decontaminated",
    "subset": "subset",
}
