"""The gate as a LlamaIndex transformation. See docs/python.md."""

from collections.abc import Callable, Sequence
from typing import Any

from llama_index.core.schema import BaseNode, TransformComponent
from pydantic import PrivateAttr

from stream_gate.core.verdict import Verdict
from stream_gate.gate import Gate
from stream_gate.integrations.screening import METADATA_KEYS, KeptContent, screen_documents
from stream_gate.pipeline.records import Fields
from stream_gate.sensitive.redaction import mask_id
from stream_gate.sensitive.scanner import SensitiveDataScanner

_FIELDS = Fields(format="llamaindex")
StoppedCallback = Callable[[BaseNode, Verdict], object]


class GateTransform(TransformComponent):
    """Drops the nodes that `gate` stops, and returns cleaned copies of the others.

    `on_stopped` is called with each stopped node and its verdict. Without it, they are logged.
    """

    # An `IngestionPipeline` keys its cache by the fields, so a new policy must change one.
    policy_digest: str = ""
    _gate: Gate = PrivateAttr()
    _on_stopped: StoppedCallback | None = PrivateAttr()

    def __init__(
        self, gate: Gate | None = None, *, on_stopped: StoppedCallback | None = None
    ) -> None:
        super().__init__()
        self._gate, self._on_stopped = gate or Gate(), on_stopped
        self.policy_digest = self._gate.digest

    @classmethod
    def class_name(cls) -> str:
        return "GateTransform"

    def __getstate__(self) -> dict[str, Any]:
        # The base class would delete the gate from this object, and then build a default one.
        raise TypeError("GateTransform cannot be pickled. Run the pipeline without num_workers.")

    def __call__(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[BaseNode]:
        records = [
            {"id_": node.id_, "text": node.get_content(), "metadata": node.metadata}
            for node in nodes
        ]
        kept = screen_documents(self._gate, nodes, records, _FIELDS, self._on_stopped)
        return [_copy_node(node, content, self._gate.pipeline.scanner) for node, content in kept]


def _copy_node(node: BaseNode, content: KeptContent, scanner: SensitiveDataScanner) -> BaseNode:
    copy = node.model_copy(deep=True)
    if content.text != node.get_content():
        copy.set_content(content.text)
        copy.embedding = None
    if content.is_redacted:
        copy.id_, copy.metadata, copy.embedding = content.doc_id, dict(content.metadata), None
    # A splitter copies a document's id and metadata into the relationships of its chunks.
    for related in copy.relationships.values():
        for node_info in related if isinstance(related, list) else [related]:
            masked_id = mask_id(scanner, node_info.node_id)
            if content.is_redacted or masked_id != node_info.node_id:
                node_info.node_id, node_info.metadata = masked_id, {}
    copy.metadata.update(content.verdict_metadata)
    for excluded_keys in (copy.excluded_embed_metadata_keys, copy.excluded_llm_metadata_keys):
        excluded_keys += [key for key in METADATA_KEYS if key not in excluded_keys]
    return copy
