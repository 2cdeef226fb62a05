from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)
_FILES = StaticFiles(directory=Path(__file__).parents[1] / "web")


@router.get("/")
async def get_web_app(request: Request) -> Response:
    return await get_web_file(request, "index.html")


@router.get("/app/{path:path}")
async def get_web_file(request: Request, path: str) -> Response:
    response = await _FILES.get_response(path, request.scope)
    # Revalidated on every request, so that an upgrade never mixes old modules with new ones.
    response.headers["Cache-Control"] = "no-cache"
    return response
