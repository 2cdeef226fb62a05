"""Fifty clients mix uploads, searches and questions on loopback, against a service with scripted models.

    python -m benchmarks.load [SECONDS]

The last output line is JSON. The exit code is 1 after a 5xx response, a lost upload or a lost answer.
"""

import asyncio
import collections
import json
import multiprocessing
import random
import sys
import tempfile
import time

import httpx
import psutil

from folioscope.runtime.logs import configure_logs
from tests.files import make_pdf
from tests.service import ADMIN_KEY, ServiceClient, build_auth_header, run_service, wait_until

CLIENT_COUNT = 50
MAX_PENDING_QUESTIONS = 10  # low, so that the clients overload the service


def run_server(pipe) -> None:
    configure_logs("error")
    with (
        tempfile.TemporaryDirectory() as directory,
        run_service(directory, limits={"questions": MAX_PENDING_QUESTIONS}) as service,
    ):
        pipe.send(service.url)
        pipe.recv()


async def run_client(url: str, seed: int, deadline: float, statuses: collections.Counter, accepted: list[str]) -> None:
    rng = random.Random(seed)
    async with httpx.AsyncClient(
        base_url=url, headers=build_auth_header(ADMIN_KEY), timeout=300, trust_env=False
    ) as http:
        while time.monotonic() < deadline:
            depot, [route] = rng.randrange(10**6), rng.choices(["/documents", "/search", "/ask"], [1, 6, 3])
            if route == "/documents":
                reply = await http.post(
                    route, files={"file": (f"{depot}.pdf", make_pdf(f"Depot {depot} shipped 7 crates."))}
                )
                accepted += [f"/documents/{d['id']}" for d in reply.json().get("documents", ())]
            else:
                reply = await http.post(
                    route, json={"query" if route == "/search" else "question": "Who shipped crates?"}
                )
                accepted += [f"/answers/{reply.json()['id']}"] if route == "/ask" and reply.is_success else []
            statuses[f"{route} {reply.status_code}"] += 1


async def generate_load(
    url: str, server: psutil.Process, duration_s: float
) -> tuple[collections.Counter, list[str], list[int]]:
    statuses, accepted, memory_mb = collections.Counter(), [], []
    clients = asyncio.gather(
        *(run_client(url, seed, time.monotonic() + duration_s, statuses, accepted) for seed in range(CLIENT_COUNT))
    )
    for _ in range(6):
        await asyncio.sleep(duration_s / 6)
        memory_mb.append(sum(p.memory_info().rss for p in (server, *server.children(recursive=True))) // 2**20)
    await clients
    return statuses, accepted, memory_mb


def main(duration_s: float) -> int:
    parent_pipe, child_pipe = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=run_server, args=[child_pipe])
    server.start()
    try:
        service = ServiceClient(parent_pipe.recv())
        service.ingest(make_pdf("Depot 1 shipped 7 crates."))
        statuses, accepted, memory_mb = asyncio.run(generate_load(service.url, psutil.Process(server.pid), duration_s))
        unfinished = ("queued", "processing", "pending")
        final_statuses = [
            wait_until(lambda p=path: (s := service.get(p)["status"]) not in unfinished and s, 600) for path in accepted
        ]
        lost, valid = final_statuses.count("failed"), service.get("/audit/verify")["valid"]
    finally:
        parent_pipe.send("stop")
        server.join()
    print(
        json.dumps(
            {"statuses": dict(sorted(statuses.items())), "lost": lost, "audit_valid": valid, "memory_mb": memory_mb}
        )
    )
    return int(lost or not valid or any(key.split()[1].startswith("5") for key in statuses))


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 120))
