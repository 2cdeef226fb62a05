import contextlib
import functools
import os
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from PIL import Image

from folioscope.ingest import tasks
from folioscope.ingest.renderer import Renderer, RendererCrashError
from tests.files import encode_image_file, make_pdf
from tests.ingest.pages import make_raw_pdf, make_stream, write_file


@pytest.fixture(scope="module")
def renderer():
    with contextlib.closing(Renderer(2, timeout_s=60, memory_mb=256)) as renderer:
        yield renderer


def test_timeout_does_not_affect_other_processes(tmp_path):
    path = write_file(tmp_path, make_pdf("One", "Two"))
    with contextlib.closing(Renderer(2, timeout_s=2, memory_mb=1024)) as renderer, ThreadPoolExecutor() as pool:
        hung_task = pool.submit(renderer.run, time.sleep, 600)
        other_pid = renderer.run(os.getpid)
        assert hung_task.exception().code == "render_timeout"
        assert psutil.pid_exists(other_pid)
        assert renderer.run_with_timeout(60, functools.partial(tasks.count_pages, path)) == 2


def test_crash_does_not_affect_other_tasks(renderer, tmp_path):
    with ThreadPoolExecutor() as pool:
        other_task = pool.submit(renderer.run, time.sleep, 1)
        with pytest.raises(RendererCrashError, match="crashed"):
            renderer.run(os._exit, 1)
        assert other_task.exception() is None
    assert renderer.run(tasks.count_pages, write_file(tmp_path, make_pdf("One", "Two"))) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="The memory limit is enforced on Linux only.")
@pytest.mark.parametrize("kind", ["image", "pdf"])
def test_decompression_bomb_reports_the_memory_limit(renderer, tmp_path, kind):
    if kind == "image":
        bomb = encode_image_file(Image.new("1", (14_000, 14_000)))
    else:
        compressor = zlib.compressobj(1)
        compressed = b"".join(compressor.compress(b" " * 2**20) for _ in range(300)) + compressor.flush()
        bomb = make_raw_pdf(make_stream(compressed, "/Filter/FlateDecode"))
    with pytest.raises(RendererCrashError, match="limit of 256 MB of memory"):
        renderer.run(tasks.read_page, write_file(tmp_path, bomb), 1)
    assert renderer.run(tasks.count_pages, write_file(tmp_path, make_pdf("One"))) == 1


def test_memory_does_not_grow_with_the_page_count(tmp_path):
    path = write_file(tmp_path, make_pdf(*(f"P {n}" for n in range(500))))
    with contextlib.closing(Renderer(1, timeout_s=60, memory_mb=4096)) as renderer:
        child, rss_samples = psutil.Process(renderer.run(os.getpid)), []
        for page in range(1, 501, 4):
            renderer.run(tasks.read_page, path, page)
            rss_samples.append(child.memory_info().rss)
    assert max(rss_samples) < 1.3 * max(rss_samples[:20])
