"""Runs a sync once or periodically, and prints the results."""

import dataclasses
import itertools
import math
import time
from collections.abc import Sequence

from folioscope.cli import output
from folioscope.cli.progress import show_ingest_progress
from folioscope.client import Client
from folioscope.client.sync import SyncOptions, SyncResult, sync_collection
from folioscope.domain.errors import FolioscopeError, ServiceUnavailableError

_RETRY_INTERVAL_S = (
    3600  # interval between retries of transient failures, so that one file cannot crash workers in every round
)


def sync_once(client: Client, locations: Sequence[str], options: SyncOptions, *, as_json: bool) -> bool:
    """True if nothing failed."""
    results = [_sync_location(client, location, options, {}, is_watching=False) for location in locations]
    for location, result in zip(locations, results, strict=True):
        _print_result(location, result, as_json)
    return not any(result.failures for result in results)


def watch_sources(
    client: Client, locations: Sequence[str], options: SyncOptions, interval_s: float, *, as_json: bool
) -> None:
    """Poll, because network drives and buckets send no events. A round without changes prints nothing."""
    previous_failures: dict[str, list[dict[str, str]]] = {}
    erased_stamps: dict[str, dict[str, str]] = {}
    for round_index in itertools.count():
        options = dataclasses.replace(
            options, retry_transient=round_index % math.ceil(_RETRY_INTERVAL_S / interval_s) == 0
        )
        if options.retry_transient:  # an erased file may have been ingested again explicitly
            erased_stamps.clear()
        for location in locations:
            result = _sync_location(client, location, options, erased_stamps.setdefault(location, {}), is_watching=True)
            if result.sent or result.deleted or result.failures != previous_failures.get(location):
                _print_result(location, result, as_json)
            previous_failures[location] = result.failures
        time.sleep(interval_s)


def _sync_location(
    client: Client, location: str, options: SyncOptions, erased_stamps: dict[str, str], *, is_watching: bool
) -> SyncResult:
    try:
        with show_ingest_progress() as on_progress:
            return sync_collection(client, location, options, erased_stamps, on_progress=on_progress)
    except FolioscopeError as error:
        if error.code != "source_unreadable" and not (is_watching and isinstance(error, ServiceUnavailableError)):
            raise
        result = SyncResult()
        result.add_failure(location, error)
        return result


def _print_result(location: str, result: SyncResult, as_json: bool) -> None:
    if as_json:
        output.print_json(result)
        return
    output.print_message(f"{location}: {result.sent} sent, {result.unchanged} unchanged, {result.deleted} deleted.")
    if result.erased:
        output.print_message(f"{result.erased} skipped because they were erased. Remove those files from the source.")
    output.print_warnings(result.ready)
    if result.failures:
        output.print_table(["Failed", "Why"], [(failure["name"], failure["error"]) for failure in result.failures])
