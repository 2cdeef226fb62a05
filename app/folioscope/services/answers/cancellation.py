"""Cancels pending questions, on request or when their key is revoked."""

from collections.abc import Iterable

from folioscope.services.audit.log import AuditLog
from folioscope.store.database import Transaction
from folioscope.store.queries import answers, jobs


def cancel_questions(tx: Transaction, audit_log: AuditLog, actor_key_id: str, answer_ids: Iterable[str]) -> None:
    """A finished answer is unchanged. A running job stops after its current model call."""
    # All rows are locked before the audit log is, in the order that workers use, to avoid a deadlock.
    locked_answers = [answers.lock_answer(tx, answer_id) for answer_id in sorted(answer_ids)]
    for answer in locked_answers:
        if answer.status == "pending":
            answer.status = "cancelled"
            jobs.delete_waiting_jobs(tx, answer.id)
            audit_log.append(tx, "cancellation", actor_key_id, answer.collection, answer.id, [answer])
