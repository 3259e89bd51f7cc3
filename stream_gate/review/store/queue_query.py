"""SQL queries on the open documents: filters, facet counts and pagination."""

import json
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import FiniteFloat

from stream_gate.review.field_filter import FieldFilter
from stream_gate.review.judged_record import sanitize_for_sqlite
from stream_gate.review.store.search_index import SearchIndex

SortOrder = Literal["oldest", "newest", "highest", "lowest"]

FACETS = ("issue", "source", "language", "policy", "index")
KEEPS_PREVIOUS_FACET_VALUE = "previous version kept"
_MAX_SOURCE_FACET_VALUES = 12
_TIEBREAK_BITS, _AGE_BITS = 10, 52
_SCORE_SQL = f"(CAST(score * 1000 + 0.5 AS INTEGER) << {_AGE_BITS})"
_RANK_SQL_BY_ORDER = {
    "oldest": "age",
    "newest": "-age",
    "highest": f"age - {_SCORE_SQL}",
    "lowest": f"age + {_SCORE_SQL}",
}
# Above this many hits, a search retains only those that match the other filter conditions.
_MAX_UNFILTERED_HITS = 3000
_SOURCE_AFFIX_PATTERN = re.compile(r"^(https?://)?(www\.)?|/$")


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueFilter:
    """Filter conditions, combined with AND. `policy` may be a digest prefix."""

    id: str | None = None  # An item id or a doc_id.
    issue: str | None = None
    source: str | None = None
    language: str | None = None
    policy: str | None = None
    index: str | None = None
    min_score: FiniteFloat = 0.0
    max_score: FiniteFloat = 1.0
    search: str | None = None
    fields: FieldFilter = field(default_factory=FieldFilter)


class PageRow(NamedTuple):
    """One row of a result page. `rank` is its sort key in the requested order."""

    rank: int
    summary: dict[str, Any]


def normalize_source(source: str) -> str:
    """Return `source` case-folded, without a scheme, `www.` or trailing slash."""
    return _SOURCE_AFFIX_PATTERN.sub("", sanitize_for_sqlite(source).strip().casefold())


def build_field_sql(field_filter: FieldFilter, *, is_point_query: bool = False) -> str:
    """Return the SQL condition for the rows of `items` that match `field_filter`.

    It lists all matches once, or with `is_point_query` probes the fields of each row.
    """
    template = (
        "EXISTS (SELECT 1 FROM fields WHERE fields.seq = items.seq AND hash IN ({}))"
        if is_point_query
        else "items.seq IN (SELECT seq FROM fields WHERE hash IN ({}))"
    )
    clauses = field_filter.compute_clause_hashes()
    return " AND ".join(template.format(", ".join(map(str, hashes))) for hashes in clauses) or "1"


def compute_age_key(timestamp: int, offset: int) -> int:
    """Return a sort key from `timestamp` and `offset`, which is stable across cache rebuilds."""
    return (max(timestamp, 0) << _TIEBREAK_BITS | offset % (1 << _TIEBREAK_BITS)) % (1 << _AGE_BITS)


class QueueQuery:
    """A query for the open items that match `queue_filter`.

    A text search stops after `match_limit` matches, and `is_complete` is then False.
    """

    def __init__(
        self,
        database: sqlite3.Connection,
        index: SearchIndex,
        queue_filter: QueueFilter,
        match_limit: int | None,
    ) -> None:
        self.is_complete = True
        self._execute = database.execute
        self._filter = queue_filter
        self._facets_by_kind = {
            row["kind"]: _get_facet_values(row) for row in self._execute("SELECT * FROM kinds")
        }
        self._parameters = {
            "site": normalize_source(queue_filter.source or ""),
            "id": sanitize_for_sqlite(queue_filter.id),
            "low": queue_filter.min_score,
            "high": queue_filter.max_score,
        }
        # Keyed by name, because each facet count omits one condition.
        self._conditions: dict[str, str] = {}
        self._table = "items"
        matching_kinds = [
            str(kind) for kind in self._facets_by_kind if not self._get_mismatched_facets(kind)
        ]
        if len(matching_kinds) < len(self._facets_by_kind):
            # The unary plus makes SQLite use the index that matches the sort order.
            self._conditions["kind"] = f"+kind IN ({', '.join(matching_kinds)})"
        if queue_filter.source:
            self._conditions["site"] = "site = :site"
        if (queue_filter.min_score, queue_filter.max_score) != (0, 1):
            self._conditions["score"] = "score BETWEEN :low AND :high"
        if queue_filter.id:
            self._conditions["id"] = "(items.id = :id OR doc_id = :id)"
        if queue_filter.fields:
            # The unary plus makes SQLite scan a covering index, and not look up each match.
            self._conditions["fields"] = f"+{build_field_sql(queue_filter.fields)}"
        if queue_filter.search:
            self._parameters["hits"] = json.dumps(
                self._search_index(index, queue_filter.search, match_limit)
            )
            self._table = "json_each(:hits) AS hit CROSS JOIN items ON seq = hit.value"

    def count_matches(self) -> tuple[int, dict[str, dict[str, int]]]:
        """Return the match count, and the count per facet value under all other conditions."""
        match_count, counts = 0, {facet: Counter[str]() for facet in FACETS}
        for kind, count in self._fetch_rows(
            "kind, count(*)", "GROUP BY kind", excluded_condition="kind"
        ):
            mismatched_facets = self._get_mismatched_facets(kind)
            match_count += 0 if mismatched_facets else count
            for facet, values in self._facets_by_kind[kind].items():
                if mismatched_facets <= {facet}:
                    counts[facet].update(dict.fromkeys(values, count))
        top_sources_clause = f"GROUP BY site ORDER BY 2 DESC, 1 LIMIT {_MAX_SOURCE_FACET_VALUES}"
        counts["source"].update(
            dict(self._fetch_rows("site, count(*)", top_sources_clause, excluded_condition="site"))
        )
        return match_count, {
            facet: {
                value: count
                for value, count in sorted(counter.items(), key=lambda entry: (-entry[1], entry[0]))
                if value
            }
            for facet, counter in counts.items()
        }

    def fetch_page(
        self, order: SortOrder, limit: int, start_rank: int | None = None
    ) -> list[PageRow]:
        """Return up to `limit` rows in `order`, starting at `start_rank`."""
        rank_sql = _RANK_SQL_BY_ORDER[order]
        start_condition = "" if start_rank is None else f"AND {rank_sql} >= {start_rank:d}"
        order_sql = "age DESC" if order == "newest" else rank_sql
        page = []
        columns = "id, doc_id, title, source, language, policy, score, issues, time"
        query = f"SELECT {columns} FROM items JOIN kinds USING (kind) WHERE seq = ?"
        for seq, rank in self._fetch_rows(
            f"seq, {rank_sql}", f"{start_condition} ORDER BY {order_sql} LIMIT {limit:d}"
        ):
            row = self._execute(query, (seq,)).fetchone()
            page.append(PageRow(rank, dict(row, issues=_parse_issue_codes(row))))
        return sorted(page, key=lambda row: (row.rank, row.summary["id"]))

    def fetch_ids(self) -> list[str]:
        """Return the matching item ids, in topic order."""
        return [item_id for (item_id,) in self._fetch_rows("items.id", "ORDER BY seq")]

    def _fetch_rows(
        self, columns: str, suffix: str = "", excluded_condition: str = ""
    ) -> list[Any]:
        conditions = [
            "open",
            *(sql for name, sql in self._conditions.items() if name != excluded_condition),
        ]
        query = f"SELECT {columns} FROM {self._table} WHERE {' AND '.join(conditions)} {suffix}"
        return self._execute(query, self._parameters).fetchall()

    def _get_mismatched_facets(self, kind: int) -> set[str]:
        """Return the facets in which `kind` does not match the filter."""
        facets, queue_filter = self._facets_by_kind[kind], self._filter
        mismatched_facets = {
            facet
            for facet in facets
            if getattr(queue_filter, facet) not in (None, "", *facets[facet])
        }
        digest_prefix = (queue_filter.policy or "").removeprefix("sha256:")
        if facets["policy"][0].removeprefix("sha256:").startswith(digest_prefix):
            mismatched_facets.discard("policy")
        return mismatched_facets

    def _search_index(self, index: SearchIndex, query: str, match_limit: int | None) -> list[int]:
        candidate_seqs = set(json.loads(self._fetch_rows("json_group_array(seq)")[0][0]))
        self.is_complete = index.is_complete
        hits: list[int] = []
        match_count = 0
        for shard_hits in index.iter_matches(query):
            if match_limit and match_count > match_limit:
                self.is_complete = False
                break
            filtered_hits = candidate_seqs.intersection(shard_hits)
            match_count += len(filtered_hits)
            hits += (
                filtered_hits if match_limit and len(hits) > _MAX_UNFILTERED_HITS else shard_hits
            )
        return hits


def _get_facet_values(kind_row: sqlite3.Row) -> dict[str, list[str]]:
    return {
        "issue": _parse_issue_codes(kind_row),
        "language": [kind_row["language"]],
        "policy": [kind_row["policy"]],
        "index": [KEEPS_PREVIOUS_FACET_VALUE] if kind_row["keeps_previous"] else [],
    }


def _parse_issue_codes(row: sqlite3.Row) -> list[str]:
    return row["issues"].split(",") if row["issues"] else []
