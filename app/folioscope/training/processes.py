"""Coordinates the processes of `accelerate launch`: one process opens each directory and serves the others."""

import contextlib
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import timedelta
from multiprocessing.managers import BaseManager
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, parse_flag_from_env

from folioscope.domain.errors import ConfigurationError, FolioscopeError, ServiceUnavailableError
from folioscope.models.devices import select_dtype
from folioscope.training.data.corpus import TrainingCorpus

T = TypeVar("T")
COLLECTIVE_TIMEOUT = timedelta(hours=6)  # covers document ingestion and the slowest process's rollouts


def join_processes() -> Any:
    """Return Accelerate's state, with this process's device and rank. Also works without a launcher."""
    if os.environ.get("ACCELERATE_DEEPSPEED_ZERO_STAGE") == "3" or (is_sharded() and os.getenv("FSDP_VERSION") != "2"):
        hint = "Use FSDP 2, or DeepSpeed's stage 2, as the files that `folioscope train recipes` lists do."
        raise ConfigurationError("unsupported_sharding", "FSDP 1 and DeepSpeed's stage 3 are not supported.", hint)
    return PartialState(cpu=not torch.cuda.is_available(), timeout=COLLECTIVE_TIMEOUT)


def is_sharded() -> bool:
    """Whether each process holds only a part of the weights."""
    return bool(parse_flag_from_env("ACCELERATE_USE_FSDP"))


def select_precision(device: torch.device) -> str:
    return {torch.bfloat16: "bf16", torch.float16: "fp16"}.get(select_dtype(device), "no")


@contextlib.contextmanager
def translate_out_of_memory(stage: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        batch_settings = f"{stage}.micro_batch" + " and grpo.rollout_batch" * (stage == "grpo")
        hint = f"Free GPU memory, lower {batch_settings}, set {stage}.gradient_checkpointing=true, or use LoRA."
        raise ServiceUnavailableError("out_of_memory", "The training ran out of GPU memory.", hint) from error


def all_gather(value: T) -> list[T]:
    return list(gather_object([value]))


@contextlib.contextmanager
def enter_on_selected_processes(
    is_selected: bool, context: Callable[[], AbstractContextManager[T]]
) -> Iterator[T | None]:
    """Enter `context` only if `is_selected`. If that fails anywhere, all processes raise, so that none hangs."""
    with contextlib.ExitStack() as stack:
        value, local_error = None, None
        try:
            value = stack.enter_context(context()) if is_selected else None
        except FolioscopeError as error:
            local_error = error
        if first_error := next(filter(None, all_gather(local_error)), None):
            raise first_error
        yield value


@contextlib.contextmanager
def share_corpus(state: Any, open_corpus: Callable[[], AbstractContextManager[TrainingCorpus]]) -> Iterator[Any]:
    """A data directory has one owner. Each machine's main process opens it and serves the others over a socket."""

    class CorpusManager(BaseManager):
        pass

    with enter_on_selected_processes(state.is_local_main_process, open_corpus) as corpus:
        if state.num_processes == 1:
            yield corpus
            return
        CorpusManager.register("corpus", lambda: corpus)
        key = secrets.token_bytes(32)
        server = CorpusManager(authkey=key).get_server() if corpus else None
        if server:
            threading.Thread(target=server.serve_forever, name="corpus", daemon=True).start()
        local_main_rank = state.process_index - state.local_process_index
        address, key = all_gather((server and server.address, key))[local_main_rank]
        manager: Any = CorpusManager(address, key)
        manager.connect()
        yield corpus or manager.corpus()
        state.wait_for_everyone()
