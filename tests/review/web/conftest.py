import uuid

import pytest

from tests.support.review import ReviewProcess, ReviewTopics
from tests.support.review_page import LIMITS, TOKENS


@pytest.fixture(scope="module")
def review_server(kafka, tmp_path_factory):
    """One server per test module. Each test uses a distinct `source` value."""
    directory = tmp_path_factory.mktemp("page")
    review_topics = ReviewTopics(kafka, f"page-{uuid.uuid4().hex[:8]}", directory / "cache")
    (directory / "tokens").write_text(
        "".join(f"{name}:{token} {LIMITS.get(name, '')}\n" for name, token in TOKENS.items())
    )
    with ReviewProcess(*review_topics.options, "--tokens-file", directory / "tokens") as review:
        yield review_topics, review.wait_for_readiness().url
