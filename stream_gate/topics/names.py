"""The names of the gate's topics, and the document identity mode that they use."""

import re
from dataclasses import dataclass

from stream_gate.core.errors import RefusalError
from stream_gate.core.verdict import QualityAction
from stream_gate.topics.identity import IdentityMode, KeyScope

_TOPIC_NAME_PATTERN = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True, slots=True)
class Topics:
    inputs: tuple[str, ...] = ("docs.raw",)
    prefix: str = "docs"
    index: str | None = None
    identity: IdentityMode | None = None
    key_scope: KeyScope | None = None

    def __post_init__(self) -> None:
        for name in (*(self.inputs or ("",)), *self.outputs, *self.internal_topics):
            if not _TOPIC_NAME_PATTERN.fullmatch(name):
                remedy = "Use up to 249 letters, digits, dots, dashes and underscores."
                raise RefusalError("topic_invalid", f"{name!r} is not a topic name.", remedy)
        if looping_topics := sorted(
            set(self.inputs) & {*self.outputs, *self.internal_topics, self.duplicates}
        ):
            cause = (
                f"{looping_topics[0]} is both an input and an output, so records would loop "
                "for ever."
            )
            remedy = "Change --input-topic, --output-prefix or --index-topic."
            raise RefusalError("topic_loop", cause, remedy)
        if self.index in (
            *self.action_topics,
            *self.internal_topics,
            self.decisions,
            self.duplicates,
        ):
            cause = f"{self.index} is already one of the gate's topics."
            raise RefusalError("topic_invalid", cause, "Choose a different --index-topic.")

    def get_action_topic(self, action: QualityAction) -> str:
        return f"{self.prefix}.{action}"

    @property
    def is_global(self) -> bool:
        """Whether a key is declared to mean one document in all input topics."""
        return self.key_scope is KeyScope.GLOBAL

    @property
    def quarantine(self) -> str:
        return self.get_action_topic(QualityAction.QUARANTINE)

    @property
    def decisions(self) -> str:
        return f"{self.prefix}.decisions"

    @property
    def duplicates(self) -> str:
        """The duplicates topic, which exists only after a policy has enabled deduplication."""
        return f"{self.prefix}.duplicates"

    @property
    def state(self) -> str:
        return f"{self.prefix}.state"

    @property
    def repartition(self) -> str:
        """The topic on which a worker forwards a record to the worker that has its row."""
        return f"{self.prefix}.repartition"

    @property
    def internal_topics(self) -> tuple[str, ...]:
        """The topics that only workers write, and that every worker needs."""
        return self.state, self.repartition

    @property
    def action_topics(self) -> tuple[str, ...]:
        """The pass, flag, quarantine and reject topics."""
        return tuple(map(self.get_action_topic, QualityAction))

    @property
    def outputs(self) -> tuple[str, ...]:
        """Every topic that the gate writes for other programs."""
        return (*self.action_topics, self.index) if self.index else self.action_topics
