"""Keeps an answer unreadable between the start of an erasure and the batch that redacts it."""

from collections.abc import Sequence

from sqlalchemy import inspect

from folioscope.domain.errors import ServiceUnavailableError
from folioscope.store.database import Transaction
from folioscope.store.queries import erasures
from folioscope.store.rows import AnswerRow


def require_redacted(tx: Transaction, answer: AnswerRow) -> None:
    if erasures.find_unredacted_answers(tx, [answer.id]):
        message = "An erased document is being removed from this answer."
        raise ServiceUnavailableError("erasure_in_progress", message, "Try again shortly.")


def withhold_unredacted(tx: Transaction, rows: Sequence[AnswerRow]) -> list[AnswerRow]:
    """Replaces each by a transient copy without a result: `erased` if it cites the document, else `pending`."""
    unredacted = erasures.find_unredacted_answers(tx, [row.id for row in rows])
    return [_copy_without_result(row, is_cited=unredacted[row.id]) if row.id in unredacted else row for row in rows]


def _copy_without_result(row: AnswerRow, *, is_cited: bool) -> AnswerRow:
    if row.result is None:
        return row
    values = {column.key: getattr(row, column.key) for column in inspect(AnswerRow).column_attrs}
    return AnswerRow(**values | {"result": None, "status": "erased" if is_cited else "pending"})
