from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Query, Request, Response
from fastapi.security import HTTPBearer

from folioscope.domain.access import Principal
from folioscope.runtime.runtime import Runtime
from folioscope.schemas.requests import PaginationParams

_BEARER = HTTPBearer(auto_error=False)  # only documents the scheme; RequestMiddleware authenticates the key


async def _get_runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _get_principal(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Principal:
    principal: Principal = request.state.principal
    return principal


RuntimeDependency = Annotated[Runtime, Depends(_get_runtime)]
PrincipalDependency = Annotated[Principal, Depends(_get_principal)]
PaginationDependency = Annotated[PaginationParams, Query()]

_EVENT_FIELDS = {name: {"type": "string"} for name in ("event", "id", "data")}
EVENT_STREAM_CONTENT = {"text/event-stream": {"schema": {"type": "object", "properties": _EVENT_FIELDS}}}
"""OpenAPI content of a server-sent event stream. The schema describes one event."""


class JpegResponse(Response):
    media_type = "image/jpeg"


def describe_binary_response(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """Build the OpenAPI `responses` entry of a file download."""
    return {200: {"content": {name: {"schema": {"type": "string", "format": "binary"}} for name in media_types}}}


def build_attachment_header(name: str) -> dict[str, str]:
    """Build a Content-Disposition header whose file name is the last path component of `name`."""
    file_name = name.replace("\\", "/").rsplit("/", 1)[-1]
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"}
