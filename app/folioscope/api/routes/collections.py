from typing import Annotated

from fastapi import APIRouter, File, Form, Query, UploadFile

from folioscope.api.dependencies import (
    PrincipalDependency,
    RuntimeDependency,
)
from folioscope.schemas.metadata import (
    ManifestOptions,
    ManifestResult,
    MetadataKeySummary,
    MetadataValueList,
    MetadataValueParams,
)
from folioscope.schemas.operations import Collection
from folioscope.schemas.requests import CollectionName
from folioscope.schemas.responses import PaginatedList

router = APIRouter(tags=["upkeep"])


class ManifestForm(ManifestOptions):
    file: Annotated[list[UploadFile], File(min_length=1, max_length=1, description="One CSV file.")]


@router.get("/collections", operation_id="list_collections")
def list_collections(services: RuntimeDependency, caller: PrincipalDependency) -> PaginatedList[Collection]:
    """The key's collections, by name."""
    return services.collections.list_collections(caller)


@router.get("/collections/{name}", operation_id="get_collection")
def get_collection(services: RuntimeDependency, caller: PrincipalDependency, name: CollectionName) -> Collection:
    """The collection's document counts, searchable pages and size."""
    return services.collections.get_collection(caller, name)


@router.delete("/collections/{name}", operation_id="delete_collection", status_code=204)
def delete_collection(services: RuntimeDependency, caller: PrincipalDependency, name: CollectionName) -> None:
    """Delete all its documents. Past answers keep their evidence, and an upload recreates the collection."""
    services.collections.delete_collection(caller, name)


@router.get("/collections/{name}/metadata", operation_id="list_metadata_keys")
def list_metadata_keys(
    services: RuntimeDependency, caller: PrincipalDependency, name: CollectionName
) -> PaginatedList[MetadataKeySummary]:
    """The keys that filters can use, except `sync.*`, in alphabetical order."""
    return services.metadata.list_keys(caller, name)


@router.get("/collections/{name}/metadata/values", operation_id="list_metadata_values")
def list_metadata_values(
    services: RuntimeDependency,
    caller: PrincipalDependency,
    name: CollectionName,
    params: Annotated[MetadataValueParams, Query()],
) -> MetadataValueList:
    """The most frequent values of a key."""
    return services.metadata.list_values(caller, name, params)


@router.post(
    "/collections/{name}/metadata", operation_id="load_manifest", form_limits={"max_files": 10, "max_fields": 10}
)
def load_manifest(
    services: RuntimeDependency,
    caller: PrincipalDependency,
    name: CollectionName,
    form: Annotated[ManifestForm, Form(media_type="multipart/form-data")],
) -> ManifestResult:
    """Set metadata from a CSV file with one row for each document. Other keys are kept."""
    return services.metadata.apply_manifest(caller, name, form.file[0].file.read(), form)
