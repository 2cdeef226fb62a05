from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from folioscope.api.dependencies import (
    PrincipalDependency,
    RuntimeDependency,
    build_attachment_header,
    describe_binary_response,
)

router = APIRouter(tags=["upkeep"])


@router.post(
    "/backup",
    operation_id="take_backup",
    response_class=Response,
    responses=describe_binary_response("application/x-tar"),
)
def create_backup(services: RuntimeDependency, caller: PrincipalDependency) -> Response:
    """A consistent snapshot of everything except the signing keys. The last tar member is its signature."""
    chunks = services.backups.stream_backup(caller)
    # Close the stream as soon as the client disconnects, because an open backup blocks index maintenance.
    cleanup = BackgroundTask(chunks.close)
    return StreamingResponse(chunks, 200, build_attachment_header("folioscope.tar"), "application/x-tar", cleanup)
