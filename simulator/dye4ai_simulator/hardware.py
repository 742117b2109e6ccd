"""The device that models run on, its precision, and its memory."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import psutil
import torch
from torch import distributed

from dye4ai_proxy.errors import InputError
from dye4ai_simulator.recipe import Recipe

_WORKING_BYTES = 2 * 2**30
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@cache
def device() -> torch.device:
    """Return this process's GPU if there is one, else the CPU, and make it ready for use."""
    if torch.cuda.is_available():
        if (place := int(os.environ.get("LOCAL_RANK", 0))) >= torch.cuda.device_count():
            raise InputError(
                "torchrun started more processes on this machine than it has GPUs.",
                mend=f"Give it --nproc-per-node {torch.cuda.device_count()}.",
            )
        torch.cuda.set_device(place)
        return torch.device("cuda", torch.cuda.current_device())
    if libc := _glibc():
        # glibc gives each large tensor back to the kernel, and the next must fault its pages in.
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        # A kernel is cached for each shape, and rows never repeat one. Strewn through the heap,
        # thousands of them would keep its freed space from being used again.
        os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    return torch.device("cpu")


def trim_heap() -> None:
    """Give back the holes that pile up in a heap that is never trimmed by itself."""
    if libc := _glibc():
        libc.malloc_trim(0)


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes, if torchrun started this one."""
    if "WORLD_SIZE" not in os.environ:
        yield
        return
    distributed.init_process_group("nccl" if device().type == "cuda" else "gloo")
    try:
        yield
        distributed.barrier()
    finally:
        distributed.destroy_process_group()


def ranks() -> tuple[int, int]:
    """Return this process's place among those that train together, and their number."""
    if distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def is_first() -> bool:
    """Only the first process writes files and prints."""
    return ranks()[0] == 0


def has_bfloat16() -> bool:
    if device().type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision() -> AbstractContextManager[Any]:
    return torch.autocast(device().type, torch.bfloat16, enabled=has_bfloat16())


def require_memory(parameters: int, recipe: Recipe) -> None:
    # Two copies in fp32 and one in bf16; in full training, gradients and Adam's two moments too.
    needed = parameters * (22 if recipe.method == "full" else 10) + _WORKING_BYTES
    if needed > (free := _free_bytes()):
        lighter = "--method lora, or " * (recipe.method == "full")
        raise InputError(
            f"Training {recipe.model} needs about {needed / 2**30:.1f} GiB of memory, "
            f"and {free / 2**30:.1f} GiB is free.",
            mend=f"Free some, or use {lighter}a smaller --model.",
        )


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _free_bytes() -> int:
    if device().type == "cuda":
        return torch.cuda.mem_get_info()[0]
    # What this process has freed stays with it, ready for use.
    return int(psutil.virtual_memory().available + psutil.Process().memory_info().rss)
