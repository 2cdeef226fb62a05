"""A sandbox based on Linux's Landlock, which needs no privileges. It restricts file access and denies TCP."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same system calls on every architecture
_CREATE_RULESET_VERSION, _RULE_PATH_BENEATH, _PR_SET_NO_NEW_PRIVS = 1, 1, 38
_WRITE_FILE, _READ_FILE = 1 << 1, 1 << 2
_BIND_AND_CONNECT, _TCP_SINCE_VERSION = 0b11, 4


def is_available() -> bool:
    return _get_abi_version() > 0


def sandbox_current_thread(readable: Iterable[Path], writable: Iterable[Path]) -> None:
    """Irreversible, and inherited by the thread's child processes. Requires `is_available()`."""
    handled_access = struct.pack(
        "QQ", _READ_FILE | _WRITE_FILE, _BIND_AND_CONNECT if _get_abi_version() >= _TCP_SINCE_VERSION else 0
    )
    ruleset = _call_libc("syscall", _CREATE_RULESET, handled_access, len(handled_access), 0)
    try:
        for paths, access in ((readable, _READ_FILE), (writable, _READ_FILE | _WRITE_FILE)):
            for path in filter(Path.exists, paths):
                descriptor = os.open(path, os.O_PATH)
                _call_libc("syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", access, descriptor), 0)
                os.close(descriptor)
        _call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call_libc("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _get_abi_version() -> int:
    try:
        return _call_libc("syscall", _CREATE_RULESET, 0, 0, _CREATE_RULESET_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def _call_libc(function_name: str, *arguments: int | bytes) -> int:
    c_arguments = (ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function_name)(*c_arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
