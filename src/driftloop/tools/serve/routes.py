"""`POST /predict`, and the probes."""

from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from driftloop.errors import ClusterError
from driftloop.reading.formats.arrow import is_arrow
from driftloop.reading.records import Headers
from driftloop.tools.serve.champion import Champion
from driftloop.tools.web.access import Access
from driftloop.tools.web.server import check_host, check_origin, check_token, json_response

# Kafka's usual limit on a record, so that whatever fits the topic fits here.
MAX_BODY_BYTES = 2**20
_PROBES = ("/health", "/live", "/ready")
_SECRET_HEADERS = ("authorization", "cookie")
_ACCESS = web.AppKey("access", Access)
_CHAMPION = web.AppKey("champion", Champion)


def create_app(champion: Champion, access: Access) -> web.Application:
    app = web.Application(middlewares=[_guard], client_max_size=MAX_BODY_BYTES)
    app[_ACCESS], app[_CHAMPION] = access, champion
    app.add_routes([web.post("/predict", _predict), *(web.get(path, _probe) for path in _PROBES)])
    return app


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    access = request.app[_ACCESS]
    try:
        check_host(request, access, monitored=_PROBES)
        if request.path not in _PROBES:
            # Programs name no origin. A browser does, and a stranger's page is turned away.
            if "Origin" in request.headers:
                check_origin(request, access)
            check_token(request, access)
        return await handler(request)
    except web.HTTPError as error:
        response = json_response({"error": error.text}, error.status)
        response.headers.update({k: v for k, v in error.headers.items() if k != "Content-Type"})
        return response


async def _predict(request: web.Request) -> web.Response:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
    body, champion = await request.read(), request.app[_CHAMPION]
    predictor, age = champion.predictor, champion.age
    if predictor is None:
        why = champion.problem or f"None of {champion.settings.learner_name} has been read yet."
        raise web.HTTPServiceUnavailable(text=f"No model. {why}", headers={"Retry-After": "1"})
    key = request.query.get("key", "").encode(errors="replace") or None
    try:
        results = predictor.predict(body, key, _headers(request))
    except ClusterError as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from None
    for result in results:
        if "error" not in result:
            result["model_age"] = age
    return _reply(results, body)


def _reply(results: list[dict[str, Any]], body: bytes) -> web.Response:
    status = 400 if results and all("error" in result for result in results) else 200
    if len(results) > 1 or is_arrow(body) or body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        return json_response(results, status)
    return json_response(results[0], status) if results else web.Response(status=204)


def _headers(request: web.Request) -> Headers:
    """They stand for a record's headers. HTTP ignores the case of a name, and Kafka does not."""
    sent = [(name.decode("latin-1"), value) for name, value in request.raw_headers]
    sent = [(name, value) for name, value in sent if name.lower() not in _SECRET_HEADERS]
    return [*((name.lower(), value) for name, value in sent), *sent]


async def _probe(request: web.Request) -> web.Response:
    champion = request.app[_CHAMPION]
    predictor = champion.predictor
    ok = champion.is_alive() if request.path == "/live" else predictor is not None
    state = {
        "ok": ok,
        "learner": champion.settings.learner_name,
        "model_version": predictor and predictor.model_version,
        "model_age": champion.age,
        "problem": champion.problem,
    }
    return json_response(state, 200 if ok else 503)
