"""`--where`, and the limit of a token, on every route of a real server."""

import asyncio
import json
from typing import NamedTuple

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from playwright.sync_api import expect

from stream_gate.review.web.access_control import AccessControl
from stream_gate.review.web.api import ReviewApi
from stream_gate.review.web.app import create_app
from tests.support.commands import get_cli_refusal, run_cli, run_cli_json
from tests.support.kafka_client import Message
from tests.support.review import ReviewProcess, list_queued_doc_ids, make_gate_output, request_json
from tests.support.review_page import CARD, TOKENS, read_topic_verdicts, sign_in
from tests.support.server_utils import wait_until

LIMITED, UNLIMITED = "acme-team", "data-team"
# For each GET route, requests whose response to an unlimited token is about the tenant `rival`.
REQUESTS_BY_ROUTE = {
    "/api/queue": [
        "queue",
        "queue?search=rivalword",
        "queue?source=rival.example",
        "queue?where=meta.tenant=rival",
        "queue?where=meta.tenant=rival&where=meta.tenant=acme",
        "queue?id={rival_id}",
        "queue?id=rival-held",
        "queue?view=reject",
        "queue?view=flag",
        "queue?view={rival_view}",
    ],
    "/api/selection": ["selection", "selection?search=rivalword", "selection?view=reject"],
    "/api/documents/{id:[0-9a-f]+}": [
        "documents/{rival_id}",
        "documents/0?or={rival_id}",
        "documents/{rival_pass_id}?view={rival_view}",
        "documents/{copy_id}",
    ],
    "/api/documents/{id:[0-9a-f]+}/values/{number:[0-9]{1,6}}": ["documents/{rival_id}/values/0"],
    "/api/history": ["history?id=rival-held", "history?id=rival-released", "history?id=shared"],
    "/api/decisions": ["decisions"],
}


class Tenants(NamedTuple):
    """A populated server. `rival_markers` are strings that only the tenant `rival` has."""

    url: str
    ids: dict[str, str]
    rival_markers: list[str]

    def request(self, reviewer, path, body=None):
        headers = {"Authorization": f"Bearer {TOKENS[reviewer]}"}
        return request_json(f"{self.url}api/{path.format(**self.ids)}", body, headers)

    def fetch(self, reviewer, path, body=None):
        status, response = self.request(reviewer, path, body)
        assert status == 200, response
        return response

    def fetch_item_ids(self, query=""):
        return {
            item["doc_id"]: item["id"] for item in self.fetch(UNLIMITED, f"queue?{query}")["items"]
        }


def make_document(tenant, name, **fields):
    return {
        "doc_id": f"{tenant}-{name}",
        "source": f"{tenant}.example",
        "meta": {"tenant": tenant},
        "text": f"The {tenant}word is here." + f" Pay with card {CARD}." * (tenant == "rival"),
        "verdict": {
            "language": {"acme": "en", "rival": "fy"}[tenant],
            "issues": [{"code": "too_short", "message": f"A message about {tenant}."}],
        },
        **fields,
    }


@pytest.fixture(scope="module")
def tenants(review_server):
    review_topics, url = review_server
    for action, names in {
        "quarantine": ["held", "released"],
        "reject": ["junk"],
        "flag": ["odd"],
    }.items():
        documents = [make_document(tenant, name) for tenant in ("acme", "rival") for name in names]
        review_topics.produce_with_verdicts(documents, action)
    review_topics.produce_with_verdicts(
        [
            make_document(
                "acme", "copy", meta={"tenant": "Acme Labs"}, verdict={"duplicate_of": "rival-odd"}
            ),
            make_document("rival", "without-tenant", meta=None),
            make_document("rival", "upper-case", meta={"tenant": "ACME"}),
        ]
    )
    for tenant in ("acme", "rival"):  # A document that moves to the other tenant.
        review_topics.produce_with_verdicts([make_document(tenant, "", doc_id="shared")], "flag")
    tenants = Tenants(url, {}, ["rival", CARD, '"fy"'])
    wait_until(lambda: len(tenants.fetch_item_ids()) == 7, "the queue")
    ids = tenants.fetch_item_ids()
    body = {"ids": [ids["acme-released"], ids["rival-released"]], "decision": "release"}
    tenants.fetch(UNLIMITED, "decisions", body)
    rival_view = tenants.fetch(UNLIMITED, "history?id=rival-released")["view"]
    tenants.ids.update(
        acme_id=ids["acme-held"],
        copy_id=ids["acme-copy"],
        rival_id=ids["rival-held"],
        rival_view=rival_view,
        rival_pass_id=tenants.fetch_item_ids(f"view={rival_view}")["rival-released"],
        rival_reject_id=tenants.fetch_item_ids("view=reject")["rival-junk"],
    )
    tenants.rival_markers.extend([ids["rival-held"], tenants.ids["rival_reject_id"]])
    return tenants


def test_every_route_has_a_test_of_the_limit():
    routes = {(route.method, route.path) for route in ReviewApi(None).get_routes(None)}
    assert routes == {("POST", "/api/decisions"), *(("GET", path) for path in REQUESTS_BY_ROUTE)}


@pytest.mark.parametrize("path", [path for paths in REQUESTS_BY_ROUTE.values() for path in paths])
def test_a_limited_token_reads_nothing_of_another_tenant(tenants, path):
    def find_markers(reviewer):
        status, response = tenants.request(reviewer, path)
        assert status in (200, 404)
        if "history" in path:
            del response["doc_id"]  # It repeats the query.
        return [marker for marker in tenants.rival_markers if marker in json.dumps(response)]

    assert find_markers(UNLIMITED)
    assert not find_markers(LIMITED)


def test_a_limited_token_has_its_own_counts_history_and_decisions(tenants):
    queue = tenants.fetch(LIMITED, "queue")
    assert (queue["held"], queue["matching"]) == (2, 2)
    assert queue["counts"]["issue"] == {"too_short": 1, "high_boilerplate": 1}
    assert tenants.fetch(LIMITED, "queue?search=rivalword")["matching"] == 0
    assert tenants.fetch(LIMITED, "queue?search=acmeword&where=meta.tenant=acme")["matching"] == 1
    history = tenants.fetch(LIMITED, "history?id=acme-released")
    assert [event["action"] for event in history["events"]] == ["quarantine", "pass"]
    decisions = tenants.fetch(LIMITED, "decisions")["decisions"]
    assert [decision["doc_id"] for decision in decisions] == ["acme-released"]


def test_a_document_outside_the_limit_looks_like_an_unknown_one(tenants, review_server):
    review_topics, _ = review_server
    assert tenants.request(LIMITED, "documents/{rival_id}") == tenants.request(
        LIMITED, "documents/0"
    )
    for tenant, reviewer in (("acme", LIMITED), ("rival", UNLIMITED)):
        review_topics.produce_with_verdicts([make_document(tenant, "deleted")], "flag")
        [tombstone] = review_topics.produce_inputs([Message(None, f"{tenant}-deleted")])
        review_topics.kafka.produce(
            review_topics.get_topic_name("quarantine"), [make_gate_output(tombstone, "quarantine")]
        )
        assert tenants.fetch(reviewer, f"history?id={tenant}-deleted")["state"] == "deleted"
    for doc_id in ("rival-deleted", "unknown"):
        expected = {"doc_id": doc_id, "state": None, "events": [], "view": None}
        assert tenants.fetch(LIMITED, f"history?id={doc_id}") == expected


def test_a_limited_token_has_no_presence_on_another_tenants_document(tenants):
    tenants.fetch(UNLIMITED, "documents/{rival_id}?tab=1")
    assert tenants.fetch(LIMITED, "queue?open={rival_id}&tab=2")["open"] is None
    assert tenants.fetch(UNLIMITED, "queue?open={rival_id}&tab=1")["open"]["open_by"] == []
    tenants.fetch(UNLIMITED, "documents/{acme_id}?tab=1")
    assert tenants.fetch(LIMITED, "queue?open={acme_id}&tab=2")["open"]["open_by"] == [UNLIMITED]


def test_a_limited_token_decides_only_within_its_limit(tenants, review_server):
    review_topics, _ = review_server
    review_topics.produce_with_verdicts([make_document("acme", "late")])
    own_id = wait_until(lambda: tenants.fetch_item_ids().get("acme-late"), "the document")
    ids = tenants.ids
    results = [
        result
        for body in (
            {"ids": [own_id, ids["rival_id"]], "decision": "reject"},
            {
                "ids": [ids["rival_reject_id"]],
                "decision": "release",
                "view": "reject",
                "from": "reject",
            },
            {
                "ids": [ids["rival_pass_id"]],
                "decision": "reject",
                "view": ids["rival_view"],
                "from": "pass",
            },
        )
        for result in tenants.fetch(LIMITED, "decisions", body)["results"]
    ]
    assert [(result["status"], result["doc_id"]) for result in results] == [
        ("done", "acme-late"),
        *[("not_found", None)] * 3,
    ]
    assert list(read_topic_verdicts(review_topics, "reject", "rival.example")) == ["rival-junk"]
    assert list(read_topic_verdicts(review_topics, "pass", "rival.example")) == ["rival-released"]


@pytest.mark.parametrize("path", ["/api/export", "/export", "/static/export"])
def test_a_route_that_bypasses_the_session_refuses_a_limited_token(path, tmp_path):
    tokens_file = tmp_path / "tokens"
    tokens_file.write_text(f"a:{TOKENS[UNLIMITED]}\nb:{TOKENS[LIMITED]} tenant=acme")

    async def handle_export(_):
        return web.json_response({})

    async def fetch_statuses():
        app = create_app([], AccessControl(reviewer="", tokens_file=tokens_file))
        app.router.add_get(path, handle_export)
        async with TestClient(TestServer(app)) as client:
            return [
                (await client.get(path, headers={"Authorization": f"Bearer {token}"})).status
                for token in (TOKENS[UNLIMITED], TOKENS[LIMITED], "none")
            ]

    assert asyncio.run(fetch_statuses()) == [200, 403, 401]


def test_where_on_the_command_line(tenants, review_server, tmp_path):
    review_topics, _ = review_server
    where = "--where", "meta.tenant=acme", "--where", "meta.tenant=Acme Labs"
    assert list_queued_doc_ids(review_topics, *where) == ["acme-copy", "acme-held"]
    assert "where_invalid" in get_cli_refusal(
        "review", "reject", "--where", "meta.tenant=", *review_topics.options
    )

    review_topics.produce_with_verdicts(
        [make_document(tenant, "cli", batch=7) for tenant in ("acme", "rival")], "flag"
    )
    arguments = "--from", "flag", "--where", "batch=7", "--yes", *review_topics.options
    results = run_cli_json("review", "reject", *where, *arguments)["results"]
    assert [result["doc_id"] for result in results] == ["acme-cli"]
    run_cli("review", "reject", *arguments)

    labels_path = tmp_path / "labels.jsonl"
    report = run_cli_json("review", "export", "--out", labels_path, *where, *review_topics.options)
    doc_ids = {json.loads(line)["doc_id"] for line in labels_path.read_text().splitlines()}
    assert doc_ids - {"acme-late"} == {"acme-released", "acme-cli"}
    assert report["left_out"] == 0

    with ReviewProcess(*review_topics.options, *where) as review:
        assert review.wait_for_readiness().fetch_queue_page()["held"] == 2


def test_where_on_the_page(tenants, page):
    sign_in(page, tenants.url, LIMITED)
    expect(page.locator("#limit")).to_have_text(
        "Limited to meta.tenant=acme 'meta.tenant=Acme Labs'"
    )
    expect(page.locator("#matching")).to_have_text("2 documents")
    conditions = page.get_by_label("Field conditions")
    conditions.fill('meta.tenant="Acme Labs"')
    conditions.press("Enter")
    expect(page.locator("#matching")).to_have_text("1 document")
    page.reload()
    expect(page.locator("#doc-id")).to_have_text("acme-copy")
    page.locator("#reject-all").click()
    expect(page.get_by_role("dialog")).to_contain_text('All with meta.tenant="Acme Labs"')
    page.keyboard.press("Escape")
    conditions.fill("meta.tenant")
    conditions.press("Enter")
    expect(page.locator("#banner")).to_contain_text("Write FIELD=VALUE")
