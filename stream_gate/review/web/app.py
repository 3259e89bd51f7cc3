"""The aiohttp application: static files, API routes and the access middleware."""

import logging
import traceback
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from stream_gate.core.errors import GateError, RefusalError
from stream_gate.kafka import failures
from stream_gate.review.service import make_unavailable_error
from stream_gate.review.web.access_control import AccessControl, ApiError, Reviewer
from stream_gate.review.web.api import REVIEWER_KEY

log = logging.getLogger(__name__)

# Trusted Types make the browser reject any string assigned as HTML or script.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# Probes and scrapers send any Host header and no token. These paths expose no document data.
_PUBLIC_PATHS = ("/metrics", "/healthz", "/readyz")


def create_app(routes: list[web.RouteDef], access_control: AccessControl) -> web.Application:
    @web.middleware
    async def check_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _PUBLIC_PATHS:
            return await handler(request)
        try:
            access_control.check_host_and_origin(request)
            if request.path not in static_files:
                request[REVIEWER_KEY] = reviewer = _authenticate_reviewer(access_control, request)
                # Fail closed: only `routes` are known to apply the limit.
                if reviewer.field_limit and request.match_info.route not in api_routes:
                    raise ApiError(403, "route_not_allowed", "Your access does not include this.")
            return await handler(request)
        except ApiError as error:
            return _make_error_response(error.status, error.code, str(error))
        except ValidationError as error:
            first_error = error.errors()[0]
            return _make_error_response(
                400, "request_invalid", f"{first_error['msg']}: {first_error['loc']}."
            )
        except (GateError, *failures.TRANSIENT_ERRORS) as error:
            gate_error = error if isinstance(error, GateError) else make_unavailable_error(error)
            status = 400 if isinstance(error, RefusalError) else 503
            return _make_error_response(
                status, gate_error.code, f"{gate_error.cause} {gate_error.remedy}"
            )
        except web.HTTPException:
            raise
        except Exception as error:  # noqa: BLE001 (aiohttp's log would omit the cause)
            # Log only the stack frames, because the exception message could contain document text.
            frames = "".join(traceback.format_tb(error.__traceback__, -4))
            log.error("A request raised %s at %s", type(error).__name__, frames)
            return _make_error_response(500, "internal_error", "The server failed. See its log.")

    async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_SECURITY_HEADERS)

    app = web.Application(middlewares=[check_request])
    app.on_response_prepare.append(add_security_headers)
    api_routes = set(app.add_routes(routes))
    static_files = {
        "/" if file.name == "index.html" else f"/static/{file.name}": file
        for file in files(__package__).joinpath("static").iterdir()
    }
    for path, file in static_files.items():
        app.router.add_get(
            path,
            _make_static_handler(file.read_bytes(), _CONTENT_TYPES[PurePath(file.name).suffix]),
        )
    return app


def _authenticate_reviewer(access_control: AccessControl, request: web.Request) -> Reviewer:
    try:
        return access_control.authenticate_request(request)
    # Log the details, and do not send them to an unauthenticated client.
    except RefusalError as error:
        log.error("%s", error)
        raise ApiError(503, "tokens_invalid", "The server cannot read its tokens.") from error


def _make_static_handler(content: bytes, content_type: str) -> Handler:
    async def handle_request(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8")

    return handle_request


def _make_error_response(status: int, code: str, message: str) -> web.Response:
    return web.json_response({"code": code, "message": message}, status=status)
