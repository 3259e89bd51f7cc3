"""The classifiers of extraction failures and automated messages: their model part and signals."""

from typing import NamedTuple

from stream_gate.inference import notice_features
from stream_gate.inference.classifier_layers import predict_probabilities, read_linear_model
from stream_gate.inference.hashed_linear_model import HashedLinearModel
from stream_gate.inference.mlp import MLP, read_mlp
from stream_gate.inference.model_parts import Arrays, Floats, ModelPart
from stream_gate.signals.measure_functions import MeasureFunction
from stream_gate.text.scan import Indices, Records, Scan

EXTRACTION_FAILURE_KINDS = ("refusal", "parser_chatter", "viewer_placeholder")
AUTOMATED_MESSAGE_KINDS = ("auto_reply", "bounce", "chat_events")
MACHINE_TEXT_KINDS = EXTRACTION_FAILURE_KINDS + AUTOMATED_MESSAGE_KINDS
# These texts begin with their notice, so an ordinary document is read only for about this long.
_CONTENT_MARGIN_WORDS = 40


class MachineTextClassifiers(NamedTuple):
    """The classifiers' parameters. The field names are also tensor keys."""

    sentences: HashedLinearModel
    extraction_failure: MLP
    automated_message: MLP

    @property
    def measure_functions(self) -> dict[str, MeasureFunction]:
        return {"machine_text": self.measure_machine_text}

    def measure_machine_text(self, scan: Scan, rows: Indices, table: Records) -> None:
        """Write the probability of each classifier for `rows` into `table`."""
        features = compute_machine_text_features(self.sentences, scan, rows)
        table["extraction_failure_probability"][rows] = predict_probabilities(
            self.extraction_failure, features
        )
        table["automated_message_probability"][rows] = predict_probabilities(
            self.automated_message, features
        )


def compute_machine_text_features(
    linear_model: HashedLinearModel, scan: Scan, rows: Indices
) -> Floats:
    return notice_features.compute_notice_features(linear_model, _CONTENT_MARGIN_WORDS, scan, rows)


def _load_classifiers(arrays: Arrays) -> MachineTextClassifiers:
    return MachineTextClassifiers(
        read_linear_model(arrays, "sentences", notice_features.OUTPUT_COUNT),
        read_mlp(arrays, "extraction_failure", notice_features.FEATURE_COUNT),
        read_mlp(arrays, "automated_message", notice_features.FEATURE_COUNT),
    )


MACHINE_TEXT_PART = ModelPart("machine_text", _load_classifiers)
