"""Rendering of the profile page as one self-contained HTML file."""

import hashlib
import json
from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.jobs.profile.report import ProfileReport
from stream_gate.jobs.profile.template_renderer import (
    TEMPLATE_DIRECTORY,
    render_template,
    summarize_report,
)

_SCRIPT_FILE_NAMES = (
    "model.js",
    "duplicates.js",
    "choices.js",
    "format.js",
    "plot.js",
    "examples.js",
    "sources.js",
    "cleaning.js",
    "view.js",
    "events.js",
)
_NOISE_DESCRIPTIONS = {
    NoiseKind.SITE_BOILERPLATE: "Menus, footers, teasers and notices in a web page",
    NoiseKind.PAGE_HEADERS: "Running headers, footers and page numbers",
    NoiseKind.TABLE_OF_CONTENTS: "The entries of a table of contents",
    NoiseKind.SIGNATURES: "Signature blocks, disclaimers and list footers in mail",
    NoiseKind.PARSER_ARTIFACTS: "A model's preamble, soft hyphens, NULs and inline base64",
    NoiseKind.HIDDEN_TEXT: "Invisible characters that can hide a message",
    NoiseKind.QUOTED_REPLIES: "The quoted history under a reply, which may be its only copy",
}


def render_page(report: ProfileReport, page_data: dict[str, Any], candidate_path: Path) -> str:
    script = "\n".join(
        (TEMPLATE_DIRECTORY / file_name).read_text("utf-8") for file_name in _SCRIPT_FILE_NAMES
    )
    style = (TEMPLATE_DIRECTORY / "page.css").read_text("utf-8")
    return render_template(
        "page.html",
        report=report,
        noise_descriptions=_NOISE_DESCRIPTIONS,
        summary_phrases=summarize_report(report),
        data=_serialize_page_data(
            page_data | {"candidate": {"name": candidate_path.name, "path": str(candidate_path)}}
        ),
        script=script,
        script_hash=_compute_csp_hash(script),
        style=style,
        style_hash=_compute_csp_hash(style),
    )


def _serialize_page_data(page_data: dict[str, Any]) -> str:
    """Serialize `page_data` as a JSON header, a NUL byte and the raw array bytes.

    The result is gzipped and base64-encoded, so corpus text cannot be parsed as markup.
    """
    array_buffer = bytearray()

    def serialize_array(array: NDArray[Any]) -> dict[str, Any]:
        start_offset = len(array_buffer)
        array_buffer.extend(np.asarray(array, array.dtype.newbyteorder("<")).tobytes())
        return {"$array": array.dtype.name, "start": start_offset, "end": len(array_buffer)}

    header = json.dumps(page_data, default=serialize_array, allow_nan=False).encode()
    return b64encode(igzip.compress(b"\0".join([header, array_buffer]), mtime=0)).decode()


def _compute_csp_hash(source: str) -> str:
    return f"sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
