"""The report's requests. `renal ui` mounts them at /report/api/, behind its guard."""

import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from renal_assets.deferred import deferred
from renal_assets.errors import BadInputError, NotReadyError, StudyError
from renal_assets.review.journal import ConflictError, RefusedError, UnknownError
from renal_assets.review.requests import NameEdit, Rating, SlideEdit
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from renal_assets.review import blinded, names, similar, slides
else:
    blinded, names, similar, slides = deferred(__package__, "blinded", "names", "similar", "slides")

MAX_BYTES = 100_000
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
# DuckDB keeps a replaced snapshot for as long as the process has any connection open.
_one_at_a_time = threading.Lock()


def routes(study: Study) -> list[Route]:
    def slide(request: Request) -> Any:
        return slides.ReviewedSlide(study.reopened(), request.path_params["key"])

    def name(request: Request) -> Any:
        return names.ReviewedName(
            study, request.path_params["model"], request.path_params["feature"]
        )

    def review(request: Request) -> Any:
        return blinded.BlindedReview(study.reopened(), request.path_params["model"])

    def numbers(request: Request, *keys: str) -> list[float]:
        found = [request.query_params.get(key, "") for key in keys]
        if not all(re.fullmatch(r"-?\d{1,8}(\.\d+)?", text) for text in found):
            raise RefusedError(f"Give {', '.join(keys)} as numbers.")
        return list(map(float, found))

    return [
        _route("/ready", lambda _: {"ready": True}),
        _route("/slides/{key}", lambda r: slide(r).state()),
        _route("/slides/{key}", lambda r, edit: slide(r).edit(edit), SlideEdit),
        _route("/slides/{key}/scores", lambda r: slide(r).scores()),
        _route("/slides/{key}/picture", lambda r: slide(r).picture(*numbers(r, "x", "y", "size"))),
        _route(
            "/slides/{key}/similar",
            lambda r: similar.similar_tiles(study, slide(r).slide_id, *numbers(r, "x", "y")),
        ),
        _route("/names/{model}/{feature}", lambda r: name(r).state()),
        _route("/names/{model}/{feature}", lambda r, edit: name(r).edit(edit), NameEdit),
        _route(
            "/ratings/{model}", lambda r: review(r).state(r.query_params.get("who", "").strip())
        ),
        _route("/ratings/{model}", lambda r, rating: review(r).edit(rating), Rating),
        _route("/ratings/{model}/{image:int}", lambda r: review(r).picture(r.path_params["image"])),
    ]


def _route(path: str, answer: Callable[..., Any], body: type[BaseModel] | None = None) -> Route:
    def in_turn(*given: Any) -> Any:
        with _one_at_a_time:
            return answer(*given)

    async def respond(request: Request) -> Response:
        try:
            given = [body.model_validate_json(await _body(request))] if body else []
            found = await run_in_threadpool(in_turn, request, *given)
        except ValidationError as error:
            first = error.errors()[0]
            return _refusal(f"{' '.join(map(str, first['loc']))}: {first['msg']}.", 422)
        except UnknownError:
            return _refusal("The study has no such slide, score or image. Reload the page.", 404)
        except (RefusedError, BadInputError, StudyError, NotReadyError, OSError) as error:
            return _refusal(str(error), 409 if isinstance(error, ConflictError) else 400)
        if isinstance(found, bytes):
            return Response(found, media_type="image/jpeg", headers=_HEADERS)
        return JSONResponse(found, headers=_HEADERS)

    return Route(path, respond, methods=["POST" if body else "GET"])


async def _body(request: Request) -> bytes:
    """Another site's form cannot send JSON."""
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        raise RefusedError("An edit must be sent as JSON.")
    data = b""
    async for part in request.stream():
        if len(data := data + part) > MAX_BYTES:
            raise RefusedError(f"An edit is limited to {MAX_BYTES:,} bytes.")
    return data


def _refusal(message: str, status: int) -> Response:
    return JSONResponse({"error": message}, status, _HEADERS)
