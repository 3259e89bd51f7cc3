"""Runs each adapter inside its real framework."""

import pickle
import random
import string
from pathlib import Path

import pytest
from langchain_core.documents import Document as LangChainDocument
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import Document, MockEmbedding
from llama_index.core.ingestion import IngestionCache, IngestionPipeline
from llama_index.core.node_parser import TokenTextSplitter
from llama_index.core.schema import MetadataMode, TextNode

from stream_gate import Gate, QualityPolicy
from stream_gate.integrations.langchain import GateTransformer
from stream_gate.integrations.llamaindex import GateTransform
from tests.support.records import PROSE

PAGE = f"<html><body><script>track()</script><article><p>{PROSE}</p></article></body></html>"
SHORT_TEXT = "The lift is out of order until Monday."
TOKEN = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))


def build_langchain_documents():
    return [
        LangChainDocument(text, id=doc_id, metadata={"kind": doc_id})
        for doc_id, text in {"page": PAGE, "ticket": SHORT_TEXT}.items()
    ]


def test_langchain_embeds_only_the_clean_text_of_kept_documents(caplog):
    documents, embedding = build_langchain_documents(), DeterministicFakeEmbedding(size=4)
    kept = GateTransformer().transform_documents(iter(documents))
    (stored,) = InMemoryVectorStore.from_documents(kept, embedding).store.values()
    assert (stored["id"], stored["text"].split()) == ("page", PROSE.split())
    assert stored["metadata"]["kind"] == "page"
    assert stored["metadata"]["stream_gate_action"] == "pass"
    assert documents == build_langchain_documents()
    assert "'ticket': reject (too_short)" in caplog.text


def test_a_callback_replaces_the_log_line(caplog):
    stopped = []
    transformer = GateTransformer(on_stopped=lambda *arguments: stopped.append(arguments))
    transformer.transform_documents(documents := build_langchain_documents())
    assert [(document, verdict.codes) for document, verdict in stopped] == [
        (documents[1], ["too_short"])
    ]
    assert not caplog.text


def test_rules_duplicates_and_redaction_apply():
    rule = {
        "name": "tickets",
        "when": {"metadata.kind": "ticket"},
        "gates": {"too_short": {"min_word_count": 3}},
    }
    sensitive_data = {"action": "flag", "find": ["email"], "redact": True}
    policy = QualityPolicy(
        rules=[rule], duplicates={"scope": "none"}, gates={"sensitive_data": sensitive_data}
    )
    text = f"{SHORT_TEXT} Write to j.okafor@harbourworks.org about it."
    documents = [LangChainDocument(text, id=doc_id, metadata={"kind": "ticket"}) for doc_id in "ab"]
    (kept,) = GateTransformer(Gate(policy)).transform_documents(documents)
    assert kept.page_content == f"{SHORT_TEXT} Write to [email] about it."


def test_langchain_redacts_the_metadata_and_the_id():
    metadata = {"title": f"Use {TOKEN}", "links": [{"path": Path(TOKEN)}], "source": Path("a.txt")}
    document = LangChainDocument(PROSE, id=f"wiki/{TOKEN}", metadata=metadata)
    (kept,) = GateTransformer().transform_documents([document])
    assert TOKEN not in repr(kept)
    assert kept.id.startswith("wiki/[secret]#")
    assert (kept.page_content, kept.metadata["title"]) == (PROSE, "Use [secret]")
    assert kept.metadata["source"] == Path("a.txt")
    assert kept.metadata["stream_gate_issues"] == "sensitive_data_redacted"
    assert document.metadata["title"] == f"Use {TOKEN}"


def test_llamaindex_redacts_the_metadata_of_a_node_and_of_its_relationships():
    document = Document(text=PROSE, metadata={"title": f"Use {TOKEN}"})
    (chunk,) = TokenTextSplitter(chunk_size=2000, tokenizer=str.split)([document])
    for node in (document, chunk):
        (kept,) = GateTransform()([node])
        assert TOKEN not in kept.model_dump_json()
        assert (kept.id_, kept.metadata["title"]) == (node.id_, "Use [secret]")
        assert node.metadata["title"] == f"Use {TOKEN}"


def test_llamaindex_masks_the_id_of_a_related_node_as_it_masks_that_node():
    document = Document(text=PROSE, id_=f"https://wiki.internal/?token={TOKEN}")
    (chunk,) = TokenTextSplitter(chunk_size=2000, tokenizer=str.split)([document])
    kept_document, kept_chunk = GateTransform()([document, chunk])
    assert TOKEN not in kept_chunk.model_dump_json()
    assert kept_chunk.ref_doc_id == kept_document.id_


@pytest.mark.parametrize("node_class", [Document, TextNode])
def test_llamaindex_embeds_the_clean_text_without_the_verdict(node_class):
    nodes = [node_class(text=PAGE, metadata={"acl": "staff"}), node_class(text=SHORT_TEXT)]
    stopped = []
    transform = GateTransform(on_stopped=lambda node, verdict: stopped.append(node.id_))
    splitter = TokenTextSplitter(chunk_size=2000, tokenizer=str.split)
    pipeline = IngestionPipeline(transformations=[transform, splitter, MockEmbedding(embed_dim=4)])
    (chunk,) = pipeline.run(nodes=nodes)
    assert chunk.metadata["stream_gate_action"] == "pass"
    for mode in (MetadataMode.EMBED, MetadataMode.LLM):
        assert chunk.get_content(mode).split() == f"acl: staff {PROSE}".split()
    assert stopped == [nodes[1].id_]
    assert (nodes[0].get_content(), nodes[0].metadata) == (PAGE, {"acl": "staff"})


def test_llamaindex_cache_does_not_outlive_the_policy():
    cache, document = IngestionCache(), Document(text=SHORT_TEXT)
    gates = [Gate(), Gate(QualityPolicy(gates={"too_short": {"min_word_count": 3}}))]
    pipelines = [
        IngestionPipeline(transformations=[GateTransform(gate)], cache=cache) for gate in gates
    ]
    assert [len(pipeline.run(documents=[document])) for pipeline in pipelines] == [0, 1]


def test_llamaindex_transform_refuses_to_be_pickled_without_its_gate():
    with pytest.raises(TypeError, match="num_workers"):
        pickle.dumps(GateTransform())
