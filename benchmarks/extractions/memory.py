"""Measures the serving process's memory and response times for extractions of two sizes, with scripted models."""

import contextlib
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.extractions.comparison import wait_for_ingestion
from benchmarks.extractions.invoices import COLUMNS, InvoiceResponder, generate_invoice
from tests.fakes import FunctionReader
from tests.service_process import ServiceProcess


def measure_memory(document_counts: list[int]) -> None:
    print("| Documents | Seconds | Right | Peak MB: run, export | Page s: first, sorted, filtered | XLSX, CSV s |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        with _start_service(directory) as service:
            invoices = map(generate_invoice, range(max(document_counts)))
            document_ids = [service.submit_document(invoice.content, invoice.name) for invoice in invoices]
            wait_for_ingestion(service)
        for count in document_counts:
            with _start_service(directory) as service:  # a new process, so that no earlier peak remains
                print(_measure_extraction(service, document_ids[:count]), flush=True)


def _start_service(directory):
    service = ServiceProcess(Path(directory), reader=FunctionReader(InvoiceResponder()))
    service.http.timeout = None
    return service


def _measure_extraction(service, document_ids):
    with _sample_memory(service) as run_samples:
        start_time = time.perf_counter()
        path = f"/extractions/{service.post('/extractions', columns=COLUMNS, document_ids=document_ids)['id']}"
        while service.get(path, limit=0)["status"] == "running":
            time.sleep(1)
        seconds = time.perf_counter() - start_time
    with _sample_memory(service) as export_samples:
        queries = (
            {},
            {"sort": "total", "cursor": len(document_ids) // 2},
            {"status": "not_found", "column": "carrier"},
        )
        page_times = [_time_download(service, path, query) for query in queries]
        export_times = [_time_download(service, f"{path}/export", {"format": name}) for name in ("xlsx", "csv")]
    right_count = 0
    for offset in range(0, len(document_ids), 100):
        for number, row in enumerate(service.get(path, cursor=offset)["rows"], offset):
            values = generate_invoice(number).values
            right_count += sum(cell["value"] == values[name] for name, cell in row["cells"].items())
    cells = (
        f"{len(document_ids):,}",
        f"{seconds:.0f}",
        f"{right_count:,} of {len(document_ids) * len(COLUMNS):,}",
        ", ".join(f"{max(samples) / 1e6:.0f}" for samples in (run_samples, export_samples)),
        ", ".join(f"{duration:.2f}" for duration in page_times),
        ", ".join(f"{duration:.1f}" for duration in export_times),
    )
    return f"| {' | '.join(cells)} |"


def _time_download(service, path, params):
    start_time = time.perf_counter()
    service.http.get(path, params=params).raise_for_status()
    return time.perf_counter() - start_time


@contextlib.contextmanager
def _sample_memory(service):
    process, samples, stop_event = psutil.Process(service.pid), [], threading.Event()

    def append_samples():
        while not stop_event.wait(0.05):
            samples.append(process.memory_info().rss)

    threading.Thread(target=append_samples, daemon=True).start()
    try:
        yield samples
    finally:
        stop_event.set()
