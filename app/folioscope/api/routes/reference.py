"""Serves Swagger UI from local files, because a third-party script could use the visitor's session."""

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from folioscope.api.routes.web import get_web_file

router = APIRouter(include_in_schema=False)
_FILES = StaticFiles(packages=[("fastapi_swagger", "resources")])


@router.get("/docs")
async def get_reference_page(request: Request) -> Response:
    return await get_web_file(request, "reference/index.html")


@router.get("/docs/swagger-ui{suffix}")
async def get_swagger_file(request: Request, suffix: str) -> Response:
    return await _FILES.get_response(f"swagger-ui{suffix}", request.scope)
