from fastapi import APIRouter

from folioscope.api.dependencies import (
    PrincipalDependency,
    RuntimeDependency,
)
from folioscope.schemas.operations import IndexStatus, ReindexRequest

router = APIRouter(tags=["upkeep"])


@router.get("/index", operation_id="get_index")
def get_index(services: RuntimeDependency, caller: PrincipalDependency) -> IndexStatus:
    """The embedder of the current index, and the progress of a rebuild."""
    return services.reindexing.get_status(caller)


@router.post("/index/rebuild", operation_id="rebuild_index", status_code=202)
def rebuild_index(services: RuntimeDependency, caller: PrincipalDependency, body: ReindexRequest) -> IndexStatus:
    """Begin or resume building a new index from the stored pages. The old one serves until it is complete."""
    return services.reindexing.start_rebuild(caller, body)


@router.delete("/index/rebuild", operation_id="cancel_rebuild", status_code=204)
def cancel_rebuild(services: RuntimeDependency, caller: PrincipalDependency) -> None:
    """Drop the index that is being built."""
    services.reindexing.cancel_rebuild(caller)
