"""Loads the ingested pages' float32 vectors, before the index quantizes them."""

from pathlib import Path

from sqlalchemy import select

from folioscope.domain.embedding import Matrix
from folioscope.retrieval.index import PagePoint
from folioscope.runtime.model_loader import ModelConfig, ModelLoader
from folioscope.runtime.runtime import open_blobs, open_database
from folioscope.services.search.index_job import build_points
from folioscope.settings import load_settings
from folioscope.store.rows import PageRow, VersionRow
from folioscope.text.questions import strip_format_instructions


def load_real_vectors(directory: Path, questions: list[str]) -> tuple[list[PagePoint], list[tuple[str, Matrix]]]:
    settings = load_settings(data_dir=directory)
    embedder = ModelLoader(ModelConfig(settings, "cpu")).embedder()
    ingested = (
        select(VersionRow, PageRow)
        .join(PageRow)
        .where(VersionRow.collection == "default", PageRow.content.is_not(None))
    )
    with open_database(settings) as db, db.read() as tx:
        points = build_points(
            [(version, page) for version, page in tx.execute(ingested)], embedder, open_blobs(settings)
        )
    return points, [(subject, embedder.embed_query(subject)) for subject in map(strip_format_instructions, questions)]
