"""Compares one extraction with a typed `/ask` request for each document, which another checkout may serve."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from benchmarks.extractions.invoices import COLUMNS, InvoiceResponder, generate_invoice
from tests.service import ADMIN_KEY, ServiceClient, wait_until
from tests.vllm_mock import MODEL, VllmMock

_COLUMNS = COLUMNS[:4]
_THIS_CHECKOUT = Path(__file__).parents[2]
_STARTUP_TIMEOUT_S = 600


def compare_with_typed_questions(baseline: Path | None, document_count: int, *, is_scripted: bool) -> None:
    invoices = [generate_invoice(number) for number in range(document_count)]
    print("| Method | Seconds, CPU seconds | Right | Right and not uncertain | Reader tokens |\n|---|---|---|---|---|")
    for method, checkout, run in (
        ("Extraction", _THIS_CHECKOUT, _run_extraction),
        ("Typed `/ask` requests", baseline or _THIS_CHECKOUT, _ask_each_document),
    ):
        with _serve_checkout(checkout, is_scripted=is_scripted) as (service, server):
            document_ids = [service.submit_document(invoice.content, invoice.name) for invoice in invoices]
            wait_for_ingestion(service)
            service.post("/ask", question="What is the invoice number?", document_ids=document_ids[:1])  # warm-up
            start_time, start_cpu_s = time.perf_counter(), _sum_cpu_seconds(server)
            rows, token_count = run(service, document_ids)
            seconds = f"{time.perf_counter() - start_time:.1f}, {_sum_cpu_seconds(server) - start_cpu_s:.1f}"
        results = [
            (value == invoice.values[name], is_settled)
            for invoice, row in zip(invoices, rows, strict=True)
            for name, (value, is_settled) in row.items()
        ]
        right_count, settled_count = sum(is_right for is_right, _ in results), sum(map(all, results))
        print(
            f"| {method} | {seconds} | {right_count} of {len(results)} | {settled_count} | {token_count:,} |",
            flush=True,
        )


def wait_for_ingestion(service):
    while (states := service.get("/collections/default")["by_status"].keys()) & {"queued", "processing"}:
        time.sleep(1)
    assert states == {"ready"}, states


def _sum_cpu_seconds(server):
    return sum(sum(process.cpu_times()[:4]) for process in (server, *server.children(recursive=True)))


def _run_extraction(service, document_ids):
    path = f"/extractions/{service.post('/extractions', columns=_COLUMNS, document_ids=document_ids)['id']}"
    while service.get(path, limit=0)["status"] == "running":
        time.sleep(0.2)
    extraction = service.get(path, limit=500)
    rows = [
        {name: (cell["value"], cell["status"] in ("answered", "not_found")) for name, cell in row["cells"].items()}
        for row in extraction["rows"]
    ]
    return rows, extraction["usage"]["input_tokens"] + extraction["usage"]["output_tokens"]


def _ask_each_document(service, document_ids):
    properties = {column["name"]: column["schema"] | {"description": column["question"]} for column in _COLUMNS}
    body = {"question": "Read the invoice.", "schema": {"type": "object", "properties": properties}}
    answers = [service.post("/ask", document_ids=[document_id], **body) for document_id in document_ids]
    rows = [  # the reason names each uncertain field by its JSON pointer
        {name: ((answer["data"] or {}).get(name), f"/{name}:" not in (answer["reason"] or "")) for name in properties}
        for answer in answers
    ]
    return rows, sum(answer["usage"]["input_tokens"] + answer["usage"]["output_tokens"] for answer in answers)


@contextlib.contextmanager
def _serve_checkout(checkout: Path, *, is_scripted: bool):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as data_directory, VllmMock() as vllm:
        vllm.respond = InvoiceResponder()
        settings = {"ADMIN_KEY": ADMIN_KEY, "PROFILE": "cpu", "LOG_LEVEL": "error", "DATA_DIR": data_directory}
        if is_scripted:  # one slot, since the scripted reader remembers the current document
            settings |= {"READER_URL": vllm.url, "READER_MODEL": MODEL, "JOBS_ASK_SLOTS": "1"}
        environment = os.environ | {f"FOLIOSCOPE_{name}": value for name, value in settings.items()}
        environment["PYTHONPATH"] = os.pathsep.join(str(checkout.resolve() / name) for name in ("app", "migrations"))
        command = [sys.executable, "-c", "from folioscope.cli.main import main; main()", "serve", "--port", str(port)]
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
            try:
                service = ServiceClient(f"http://127.0.0.1:{port}")
                service.http.timeout = None
                wait_until(lambda: _is_ready(service, server), _STARTUP_TIMEOUT_S)
                yield service, psutil.Process(server.pid)
            finally:
                server.terminate()


def _is_ready(service, server):
    assert server.poll() is None, "the server exited"
    with contextlib.suppress(httpx.TransportError):
        return service.http.get("/readyz").is_success
