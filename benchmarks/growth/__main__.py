"""Times every route at two sizes: `python -m benchmarks.growth sqlite|postgresql [DOCUMENT_COUNT]`.

The last line is JSON. It exits with 1 if a ratio of the two times is over its limit.
"""

import argparse
import collections
import contextlib
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.growth.installation import start_installation
from benchmarks.growth.operations import delete_collection, run_bulk_operations, run_single_item_requests
from folioscope.runtime.logs import configure_logs
from tests.cluster.servers import create_postgres

PAGES_PER_DOCUMENT = 20
SIZE_FACTOR = 10
STAGES = {  # the function, its repetitions, and the largest acceptable ratio
    "single_item": (run_single_item_requests, 15, 2),
    "bulk": (run_bulk_operations, 1, 12),
    "deletion": (delete_collection, 1, 12),
}


class Timer:
    def __init__(self):
        self.seconds, self.cpu_seconds = collections.defaultdict(list), collections.defaultdict(list)

    @contextlib.contextmanager
    def measure(self, name):
        cpu_started, started = get_cpu_seconds(), time.perf_counter()
        yield
        self.seconds[name].append(time.perf_counter() - started)
        self.cpu_seconds[name].append(get_cpu_seconds() - cpu_started)


def get_cpu_seconds():
    """Of this process and its children, PostgreSQL included. Unlike elapsed time, it ignores other load."""
    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:4])
    return total


@contextlib.contextmanager
def open_installation(database, document_count):
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        database_url = None
        if database == "postgresql":
            server, variables = create_postgres(Path(directory))
            stack.callback(server.kill)
            server.start()
            server.wait_until_up()
            database_url = variables["FOLIOSCOPE_DATABASE_URL"]
        installation = stack.enter_context(start_installation(Path(directory), PAGES_PER_DOCUMENT, database_url))
        installation.grow_to(document_count)
        yield installation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgresql"])
    parser.add_argument("document_count", type=int, nargs="?", default=50_000)
    arguments = parser.parse_args()
    configure_logs("error")
    sizes, worst_ratios = (arguments.document_count // SIZE_FACTOR, arguments.document_count), {}
    with contextlib.ExitStack() as stack:
        installations = [stack.enter_context(open_installation(arguments.database, size)) for size in sizes]
        for stage, (run_stage, repetitions, _) in STAGES.items():
            timers, ratios = [Timer(), Timer()], []
            for _ in range(repetitions):  # in turn, so that both sizes meet the same load on the machine
                for installation, timer in zip(installations, timers, strict=True):
                    run_stage(installation, timer.measure)
            for name in timers[0].seconds:
                small_s, large_s = (statistics.median(timer.seconds[name]) for timer in timers)
                ratios.append(round(large_s / small_s, 2))
                line = f"{name:60} {1000 * small_s:10.1f} ms {1000 * large_s:10.1f} ms {ratios[-1]:6.2f}"
                small_cpu_s, large_cpu_s = (statistics.median(timer.cpu_seconds[name]) for timer in timers)
                print(line, f"(CPU {large_cpu_s / small_cpu_s:.2f})" * (small_cpu_s > 0.1), flush=True)
            worst_ratios[stage] = max(ratios)
    print(json.dumps(worst_ratios))
    return int(any(worst_ratios[stage] > limit for stage, (*_, limit) in STAGES.items()))


if __name__ == "__main__":
    sys.exit(main())
