"""Authentication behind nginx, with the configuration in docs/review.md."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.support.programs import run_server_process
from tests.support.review import ReviewProcess
from tests.support.review_page import expect_document_visible, read_topic_verdicts
from tests.support.server_utils import find_free_port

NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:PORT; LOCATION }
}
"""


def test_the_proxy_header_identifies_the_reviewer(review_topics, browser, tmp_path):
    review_topics.produce_with_verdicts([{"doc_id": "a", "source": "proxied", "text": "Held."}])
    docs = Path(__file__).parents[3].joinpath("docs", "review.md").read_text()
    [location] = re.findall(r"(?s)```nginx\n(.*?)```", docs)
    (tmp_path / "reviewers.htpasswd").write_text("ops:{PLAIN}a-password\n")
    port = find_free_port()
    proxy_options = ["--identity-header", "X-Forwarded-User", "--trusted-proxy", "127.0.0.1"]
    context_options = {
        "http_credentials": {"username": "ops", "password": "a-password"},
        "extra_http_headers": {"X-Forwarded-User": "somebody-else"},
    }
    with ReviewProcess(*review_topics.options, *proxy_options) as review:
        config = NGINX_CONFIG.replace("PORT", str(port)).replace("LOCATION", location)
        (tmp_path / "nginx.conf").write_text(config.replace(":6067", f":{review.port}"))
        nginx_command = ["nginx", "-e", "stderr", "-p", str(tmp_path), "-c", "nginx.conf"]
        with (
            run_server_process(nginx_command, tmp_path) as is_running,
            browser.new_context(**context_options) as context,
        ):
            assert review.wait_for_readiness().request_json("api/queue")[0] == 403
            review.wait_for_condition(
                lambda: is_running() and (tmp_path / "nginx.pid").exists(), "nginx"
            )
            page = context.new_page()
            page.goto(f"http://127.0.0.1:{port}/")
            expect(page.locator("#reviewer")).to_have_text("Reviewing as ops", timeout=60_000)
            expect_document_visible(page, "a")
            expect(page.locator("#release")).to_be_enabled()
            page.keyboard.press("r")
            expect(page.locator("#toasts")).to_contain_text("Released a", timeout=60_000)
    assert read_topic_verdicts(review_topics, "pass", "proxied")["a"]["review"]["reviewer"] == "ops"
