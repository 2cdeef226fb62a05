"""Page embedding throughput against a stock `encode_document` loop. Requires a GPU and the `dev` extra.

    python -m benchmarks.speed.page_embedding evie              # 20 GB of GPU memory and of disk
    python -m benchmarks.speed.page_embedding colqwen2.5 --tiny # on a CPU, as a smoke test

ColQwen2.5 is a LoRA adapter of rank 32 on its base. Weights are random, which costs the same time as trained ones.
Both sides start from JPEG files and end with arrays. Only our embedder also pools the vectors.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from sentence_transformers import MultiVectorEncoder

from benchmarks.speed.full_size import EVIE, QWEN_3B, get_peak_memory
from folioscope.domain.embedding import PageInput
from folioscope.imaging.images import decode_image, encode_image
from folioscope.models.devices import select_dtype
from folioscope.models.embedders.colqwen import limit_patches, load_colqwen
from folioscope.models.hub import fetch_model
from folioscope.runtime.model_loader import prepare_torch
from folioscope.settings import EmbedderSettings
from tests.tiny_models import make_noise_image, save_colqwen_adapter, save_evie

_PAGE_SIZES = [(1224, 1584), (1190, 1684), (1920, 1080), (1224, 1584)]  # letter, A4 and a slide


def save_checkpoint(model: str, directory: Path, *, tiny: bool) -> Path:
    if model == "evie":
        return save_evie(directory / model, **({} if tiny else EVIE))
    sizes = {} if tiny else QWEN_3B
    return save_colqwen_adapter(directory / model, directory / "base", rank=32, weight_std=0.02, **sizes)


def measure_embedding(directory: Path, device: str, count: int) -> dict[str, object]:
    files = [encode_image(make_noise_image(*_PAGE_SIZES[seed % len(_PAGE_SIZES)], seed)).data for seed in range(count)]
    pages, options = [PageInput("", file.__bytes__) for file in files], EmbedderSettings()
    ours = load_colqwen(
        fetch_model(str(directory)),
        device=device,
        loader="sentence-transformers",
        **options.model_dump(include={"max_patches", "pool_factor", "batch_size"}),
    )
    our_rate = count / _measure_best_s(lambda: ours.embed_pages(pages))
    our_memory = get_peak_memory()  # before the stock model is loaded
    stock = MultiVectorEncoder(
        str(directory), device=device, model_kwargs={"dtype": select_dtype(torch.device(device))}
    )
    limit_patches(stock.processor.image_processor, options.max_patches)

    def build_stock_loop(batch_size: int) -> Callable[[], object]:
        return lambda: stock.encode_document(
            list(map(decode_image, files)), batch_size=batch_size, convert_to_numpy=True
        )

    rates = {
        f"stock_batch_{size}": count / _measure_best_s(build_stock_loop(size)) for size in (options.batch_size, 32)
    }
    return {
        "device": torch.cuda.get_device_name() if device == "cuda" else device,
        "pages_per_s": {name: round(rate, 2) for name, rate in (rates | {"ours": our_rate}).items()},
        "embedding_vs_stock": round(our_rate / max(rates.values()), 2),
        "our_peak_memory": our_memory,
    }


def _measure_best_s(embed: Callable[[], object]) -> float:
    """The faster of two runs, because the first also warms up the kernels."""
    times = []
    for _ in range(2):
        started = time.perf_counter()
        embed()
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="a tiny model and a few pages, on the CPU")
    parser.add_argument("model", choices=["evie", "colqwen2.5"])
    arguments = parser.parse_args()
    prepare_torch()
    tiny = arguments.tiny
    if not tiny and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU. With --tiny it runs on the CPU.")
    with tempfile.TemporaryDirectory() as name:
        device = "cpu" if tiny else "cuda"
        with torch.device(device):
            checkpoint = save_checkpoint(arguments.model, Path(name), tiny=tiny)
        if not tiny:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        print(json.dumps(measure_embedding(checkpoint, device, 4 if tiny else 256)))


if __name__ == "__main__":
    main()
