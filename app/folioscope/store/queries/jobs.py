"""The job queue. Jobs are database rows; the message broker only notifies workers."""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, bindparam, delete, func, select, update
from sqlalchemy.orm import aliased

from folioscope.store.database import Transaction, build_insert
from folioscope.store.rows import HeartbeatRow, JobRow, generate_id

JobKind = Literal["open", "read", "embed", "purge", "ask"]
QUEUE_BY_KIND: dict[JobKind, str] = {
    "open": "ingest",
    "read": "ingest",
    "embed": "embed",
    "purge": "embed",
    "ask": "ask",
}
BACKGROUND_SUFFIX = "-background"
"""A worker takes a job of the queue `NAME-background` only when its queue NAME has none that is due."""
_SELECT_CLAIMED_FOR_UPDATE = (
    select(JobRow).where(JobRow.id == bindparam("id"), JobRow.owner == bindparam("owner")).with_for_update()
)
_RUNNING = aliased(JobRow)
_RUNNING_COUNT_FOR_KEY = (
    select(func.count())
    .where(_RUNNING.queue == "ask", _RUNNING.owner.is_not(None), _RUNNING.key_id == JobRow.key_id)
    .correlate(JobRow)
    .scalar_subquery()
)


class QueueDepth(NamedTuple):
    unfinished: int
    due: int
    """The number of jobs that a worker could claim now."""
    busy_slots: int


class LeaseLostError(Exception):
    """The job was reassigned or canceled, so its result must not be stored."""


def enqueue_job(tx: Transaction, kind: JobKind, subject_id: str, pages: range = range(1)) -> None:
    tx.add(
        JobRow(kind=kind, queue=QUEUE_BY_KIND[kind], subject_id=subject_id, first_page=pages[0], last_page=pages[-1])
    )


def enqueue_question(tx: Transaction, answer_id: str, key_id: str) -> None:
    """Round-robin by key: the question joins the current round, or the round after the key's last question."""
    last_round = func.max(JobRow.round_number)
    current_round = func.coalesce(func.min(JobRow.round_number).filter(JobRow.owner.is_(None)), last_round, 0)
    next_round_for_key = func.coalesce(last_round.filter(JobRow.key_id == key_id) + 1, 0)
    rounds = tx.execute(select(current_round, next_round_for_key).where(JobRow.queue == "ask")).one()
    tx.add(JobRow(kind="ask", queue="ask", subject_id=answer_id, key_id=key_id, round_number=max(rounds)))


def get_question_ids(tx: Transaction, key_id: str) -> Sequence[str]:
    """The answer ids of the key's waiting and running questions."""
    return tx.scalars(select(JobRow.subject_id).where(JobRow.queue == "ask", JobRow.key_id == key_id)).all()


def claim_jobs(tx: Transaction, queue: str, limit: int, attempts_below: int | None = None) -> list[JobRow]:
    """Claim the oldest due job, and up to `limit` jobs of the same kind. A job that failed before runs alone.

    `read` jobs precede `open` jobs, since every search must exclude each partially indexed version.
    A question is taken from the key with the fewest running, and among such keys in round-robin order.
    """
    due = select(JobRow).where(JobRow.owner.is_(None), JobRow.not_before <= time.time())
    if attempts_below is not None:
        due = due.where(JobRow.attempts < attempts_below)
    due = due.limit(limit).with_for_update(skip_locked=True)
    due_in_background = due.where(JobRow.queue == queue + BACKGROUND_SUFFIX).order_by(JobRow.round_number, JobRow.id)
    if queue == "ask":
        due = due.order_by(_RUNNING_COUNT_FOR_KEY, JobRow.round_number)
    due = due.order_by(JobRow.id)
    read_jobs = list(tx.scalars(due.where(JobRow.kind == "read"))) if queue == QUEUE_BY_KIND["read"] else []
    rows = read_jobs or list(tx.scalars(due.where(JobRow.queue == queue)))
    rows = rows or list(tx.scalars(due_in_background))
    batchable = [job for job in rows if job.kind == rows[0].kind and not job.attempts and job.outage_since is None]
    claimed = batchable if batchable[:1] == rows[:1] else [rows[0]]
    owner = generate_id("claim")
    for job in claimed:
        job.owner, job.renewed_at = owner, time.time()
    return claimed


def lock_claimed_job(tx: Transaction, job: JobRow) -> JobRow:
    """Lock the job's row for this transaction. Raise LeaseLostError if its owner has changed."""
    row = tx.scalar(_SELECT_CLAIMED_FOR_UPDATE, {"id": job.id, "owner": job.owner})
    if row is None:
        raise LeaseLostError
    return row


def finish_job(tx: Transaction, job: JobRow) -> None:
    tx.delete(lock_claimed_job(tx, job))


def requeue_job(job: JobRow, delay_s: float = 0) -> None:
    job.owner, job.renewed_at, job.not_before = None, None, time.time() + delay_s


def renew_leases(tx: Transaction, owners: Collection[str]) -> None:
    # A locked row is being finished; waiting for it could deadlock with that transaction.
    unlocked = select(JobRow.id).where(JobRow.owner.in_(owners)).with_for_update(skip_locked=True)
    tx.execute(update(JobRow).where(JobRow.id.in_(unlocked)).values(renewed_at=time.time()))


def release_jobs(tx: Transaction, owners: Collection[str] | None = None) -> None:
    """Requeue the running jobs of `owners`, or all running jobs, without counting an attempt."""
    running = JobRow.owner.is_not(None) if owners is None else JobRow.owner.in_(owners)
    tx.execute(update(JobRow).where(running).values(owner=None, renewed_at=None))


def list_expired_jobs(tx: Transaction, lease_s: float) -> Sequence[JobRow]:
    return tx.scalars(select(JobRow).where(JobRow.renewed_at < time.time() - lease_s)).all()


def delete_waiting_jobs(tx: Transaction, subject_id: str, *, include_purges: bool = False) -> None:
    kinds = () if include_purges else (JobRow.kind != "purge",)
    tx.execute(delete(JobRow).where(is_waiting(JobRow.subject_id == subject_id, *kinds)))


def postpone_jobs(tx: Transaction, claimed: Sequence[JobRow], delay_s: float) -> None:
    """Delay `claimed` and all waiting jobs of the same kind, so that they do not starve other kinds."""
    tx.execute(
        update(JobRow).where(is_waiting(JobRow.kind == claimed[0].kind)).values(not_before=time.time() + delay_s)
    )
    for job in claimed:
        requeue_job(lock_claimed_job(tx, job), delay_s)


def get_pending_queues(tx: Transaction, subject_ids: Iterable[str]) -> dict[str, set[str]]:
    """The queues in which each subject still has work."""
    queues: dict[str, set[str]] = {}
    for subject_id, queue in tx.execute(
        select(JobRow.subject_id, JobRow.queue).where(JobRow.subject_id.in_(subject_ids)).distinct()
    ):
        queues.setdefault(subject_id, set()).add(queue)
    return queues


def get_queue_depths(tx: Transaction) -> dict[str, QueueDepth]:
    due = func.count().filter(JobRow.owner.is_(None), JobRow.not_before <= time.time())
    query = select(JobRow.queue, func.count(), due, func.count(JobRow.owner.distinct())).group_by(JobRow.queue)
    return {queue: QueueDepth(*counts) for queue, *counts in tx.execute(query)}


def count_jobs(tx: Transaction, queue: str, *, unclaimed_only: bool = False) -> int:
    conditions = [JobRow.owner.is_(None)] if unclaimed_only else []
    return tx.scalar(select(func.count()).where(JobRow.queue == queue, *conditions)) or 0


def record_heartbeat(tx: Transaction, worker_id: str, slots: dict[str, int]) -> None:
    for queue, count in slots.items():
        heartbeat = {"slots": count, "seen_at": time.time()}
        statement = build_insert(tx, HeartbeatRow).values(worker_id=worker_id, queue=queue, **heartbeat)
        tx.execute(statement.on_conflict_do_update(index_elements=["worker_id", "queue"], set_=heartbeat))


def deregister_worker(tx: Transaction, worker_id: str) -> None:
    """Delete the worker's heartbeats, and all heartbeats older than a day."""
    tx.execute(
        delete(HeartbeatRow).where(
            (HeartbeatRow.worker_id == worker_id) | (HeartbeatRow.seen_at < time.time() - 86_400)
        )
    )


def count_live_slots(tx: Transaction, lease_s: float) -> dict[str, int]:
    """Return the total slots of live workers, by queue."""
    is_alive = HeartbeatRow.seen_at > time.time() - lease_s
    query = select(HeartbeatRow.queue, func.sum(HeartbeatRow.slots)).where(is_alive).group_by(HeartbeatRow.queue)
    return dict(tx.execute(query).all())


def is_waiting(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return JobRow.id.in_(select(JobRow.id).where(JobRow.owner.is_(None), *conditions).with_for_update(skip_locked=True))
