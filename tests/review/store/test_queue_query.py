"""Filters, counts, sorting and search, compared with a pure Python reference."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_gate.review.field_filter import MAX_RECORD_VALUES, FieldFilter
from stream_gate.review.judged_record import JudgedRecord
from stream_gate.review.serializers import build_summaries
from stream_gate.review.store.cache import open_cache
from stream_gate.review.store.queue_query import QueueFilter
from stream_gate.review.store.record_store import RecordStore
from tests.support.review import SETTINGS, make_quarantine_record

FACETS = ("issue", "source", "language", "policy")
_VALUE_STRATEGY = st.sampled_from("abc")
_SCORE_STRATEGY = st.sampled_from([0.0, 0.29, 0.3, 0.57, 1.0])
_VALUE_LIST_STRATEGY = st.lists(_VALUE_STRATEGY, unique=True)
_SINGLETON_STRATEGY = _VALUE_STRATEGY.map(lambda value: [value])
_ITEM_STRATEGIES = {
    "issue": _VALUE_LIST_STRATEGY,
    "search": _VALUE_LIST_STRATEGY,
    "source": _SINGLETON_STRATEGY,
    "language": _SINGLETON_STRATEGY,
    "policy": _SINGLETON_STRATEGY,
}
_FILTER_STRATEGY = st.builds(
    QueueFilter,
    **dict.fromkeys(_ITEM_STRATEGIES, st.none() | _VALUE_STRATEGY),
    min_score=_SCORE_STRATEGY,
    max_score=_SCORE_STRATEGY,
)


@contextmanager
def open_populated_store(directory, messages):
    with open_cache(directory, "queue", temporary=True) as database:
        store = RecordStore(database, SETTINGS)
        for message in messages:
            record = JudgedRecord.from_message(message, SETTINGS)
            store.add_record(record, *build_summaries([record], ()), message, None, None)
        while not store.search_index.is_complete:
            store.search_index.index_next_batch()
        yield store


def make_message(index, item):
    [source], [language], [policy] = item["source"], item["language"], item["policy"]
    return make_quarantine_record(
        {"doc_id": str(index), "source": source, "text": " ".join(item["search"])},
        index,
        issues=[{"code": code, "message": ""} for code in item["issue"]],
        quality_score=item["score"],
        language=language,
        policy=policy,
    )


@given(
    items=st.lists(st.fixed_dictionaries({**_ITEM_STRATEGIES, "score": _SCORE_STRATEGY})),
    queue_filter=_FILTER_STRATEGY,
)
def test_filter_counts_and_pages_match_the_reference(items, queue_filter, tmp_path_factory):
    def find_matching_indices(queue_filter):
        return [
            index
            for index, item in enumerate(items)
            if queue_filter.min_score <= item["score"] <= queue_filter.max_score
            and queue_filter.search in (None, *item["search"], *item["source"])
            and all(getattr(queue_filter, facet) in (None, *item[facet]) for facet in FACETS)
        ]

    messages = [make_message(index, item) for index, item in enumerate(items)]
    with open_populated_store(tmp_path_factory.getbasetemp(), reversed(messages)) as store:
        queue_query, paged_indices, start_rank = store.query_items(queue_filter), [], None
        while page := queue_query.fetch_page("highest", 2, start_rank):
            paged_indices += [int(row.summary["doc_id"]) for row in page]
            start_rank = page[-1].rank + 1
        match_count, facet_counts = queue_query.count_matches()
    assert match_count == len(paged_indices)
    assert paged_indices == sorted(
        find_matching_indices(queue_filter), key=lambda index: -items[index]["score"]
    )
    for facet in FACETS:
        indices_without_facet = find_matching_indices(replace(queue_filter, **{facet: None}))
        assert facet_counts[facet] == Counter(
            value for index in indices_without_facet for value in items[index][facet]
        )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("CAFE", [0]),
        ("tide pool", [0, 1]),
        ('"tide pool"', [0]),
        ("example.com/shore", [1]),
        ("潮汐", [2]),
        ("汐潮", []),
        ("किताब", [3]),
        ("tide OR किताब", []),
        ('text:tide* NEAR( " \0 \ud800', []),
        ('"', []),
    ],
)
def test_text_search(query, expected, tmp_path):
    documents = [
        {"text": "A cafe\u0301 by the tide pool."},
        {"text": "The pool fills at high tide.", "url": "https://example.com/shore"},
        {"text": "月亮引起潮汐。"},
        {"text": "यह किताब नई है।"},
    ]
    with open_populated_store(
        tmp_path,
        (make_quarantine_record(document, index) for index, document in enumerate(documents)),
    ) as store:
        page = store.query_items(QueueFilter(search=query)).fetch_page("oldest", 9)
    assert [row.summary["time"] // 1000 for row in page] == expected


def test_a_search_stops_early_only_with_a_match_limit(tmp_path):
    messages = (
        make_quarantine_record({"text": "common", "source": f"s{index % 100}"}, index)
        for index in range(3100)
    )
    with open_populated_store(tmp_path, messages) as store:
        truncated_query = store.query_items(QueueFilter(search="common"), match_limit=1000)
        assert 1000 < truncated_query.count_matches()[0] < 3100
        assert not truncated_query.is_complete
        assert len(store.query_items(QueueFilter(search="common")).fetch_ids()) == 3100
        selective_query = store.query_items(
            QueueFilter(search="common", source="s7"), match_limit=1000
        )
        assert (selective_query.count_matches()[0], selective_query.is_complete) == (31, True)


@pytest.mark.parametrize(
    "source_filter", ["ikea.com", "IKEA.com", "www.ikea.com", "https://ikea.com/"]
)
def test_the_source_filter_is_normalized(source_filter, tmp_path):
    sources = ["ikea.com", "WWW.Ikea.com", "notikea.com", "shop.ikea.com"]
    messages = (
        make_quarantine_record({"text": ".", "source": source}, index)
        for index, source in enumerate(sources)
    )
    with open_populated_store(tmp_path, messages) as store:
        match_count, facet_counts = store.query_items(
            QueueFilter(source=source_filter)
        ).count_matches()
    assert (match_count, facet_counts["source"]["ikea.com"]) == (2, 2)


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ("tenant=acme", [0]),
        ("tenant=Acme", [1]),
        ("tenant=acme tenant=7", [0, 2]),
        ("tenant=acme public=false", []),
        ("public=true", [0]),
        ("meta.groups=ops", [0]),
        ("'meta.team=Site search' meta.link=a=b", [1]),
        ("acl.group=legal", [2]),
        ("source=a.example", [1]),
        ("tenant=null", []),
        ("tenan=tacme", []),
        ("owner.name=ana", [3]),
    ],
)
def test_field_conditions_as_a_filter_and_as_a_limit(conditions, expected, tmp_path):
    documents = [
        {"tenant": "acme", "public": True, "meta": {"groups": ["hr", "ops"]}},
        {
            "tenant": "Acme",
            "meta": {"team": "Site search", "link": "a=b"},
            "url": "https://a.example",
        },
        {"tenant": 7, "public": False, "acl": [{"group": "legal"}]},
        {"tenant": None, "vector": [0.5] * 2 * MAX_RECORD_VALUES, "owner": {"name": "ana"}},
    ]
    messages = [
        make_quarantine_record({"text": ".", **document}, index)
        for index, document in enumerate(documents)
    ]
    records = JudgedRecord.from_messages(messages, SETTINGS)
    field_filter, expected_ids = (
        FieldFilter.from_line(conditions),
        [records[index].id for index in expected],
    )
    assert [
        record.id for record in records if field_filter.matches_record(record.decoded)
    ] == expected_ids
    with open_populated_store(tmp_path, messages) as store:
        assert store.query_items(QueueFilter(fields=field_filter)).fetch_ids() == expected_ids
        limited_store = store.restrict(field_filter)
        assert limited_store.query_items(QueueFilter()).fetch_ids() == expected_ids
        assert len(limited_store) == len(expected)
        for read_item in (
            limited_store.get_record,
            limited_store.get_state,
            limited_store.find_item_ids,
        ):
            assert [record.id for record in records if read_item(record.id)] == expected_ids
        store.erase_item(1)
        assert not store.database.execute("SELECT 1 FROM fields WHERE seq = 1").fetchone()
