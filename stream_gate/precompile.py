"""Compiles every kernel into the cache: `python -m stream_gate.precompile`.

`make install` and the image's build run it, so that the first command does not compile.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

from stream_gate import Gate, QualityPolicy
from stream_gate.core.noise_kinds import NoiseKind
from stream_gate.dedup.shingles import iter_shingle_sets
from stream_gate.jit.cache import LAYERS
from stream_gate.jit.dispatchers import KernelDispatcher
from stream_gate.policy.pins import LanguagePackPin
from stream_gate.signals.language_packs import BUILTIN_PACKS_DIRECTORY
from stream_gate.text.json_structure import scan_json_structure
from stream_gate.text.scan import scan_texts

_TEXT = "The river drops its silt where the valley widens.\n\nHome | Sign in | Cafe\u0301 河流"


def _compile_language_pack(language_tag: str) -> None:
    policy = QualityPolicy(langpack=LanguagePackPin(language_tag=language_tag))
    gate = Gate(policy, purpose="inspect", all_signals=True)
    gate.warm()
    gate.pipeline.warm_up_html()
    gate.measure([_TEXT], gate.signal_names)
    gate.spans(_TEXT)


def _compile_duplicates() -> None:
    Gate(QualityPolicy.model_validate({"duplicates": {"scope": "none"}})).warm()
    list(iter_shingle_sets(scan_texts([_TEXT])))


def _compile_removers() -> None:
    policy = QualityPolicy.model_validate({"cleaning": {"remove": list(NoiseKind)}})
    gate = Gate(policy)
    gate.warm()
    # The kernel that applies edits runs only for a text that has noise.
    gate.judge(f"<think>\nI should describe the river.\n</think>\n{_TEXT}")


def _list_steps() -> dict[str, Callable[[], object]]:
    """Returns calls that together reach every kernel, by their label in the progress line."""
    gate = Gate()
    language_tags = sorted(path.parent.name for path in BUILTIN_PACKS_DIRECTORY.glob("*/pack.toml"))
    return {
        "text scan": lambda: scan_texts([_TEXT]),
        "JSON parser": lambda: scan_json_structure(b"{}"),
        "default policy": gate.warm,
        "HTML extraction": gate.pipeline.warm_up_html,
        **{f"{tag} signals": partial(_compile_language_pack, tag) for tag in language_tags},
        "cleaning": _compile_removers,
        "duplicates": _compile_duplicates,
    }


def _find_kernels(*, training: bool) -> set[KernelDispatcher]:
    """Returns the kernels that the training modules, or all other modules, define or import."""
    return {
        value
        for package in (import_module(f"stream_gate.{layer}") for layer in LAYERS)
        for module in walk_packages(package.__path__, f"{package.__name__}.")
        if (".training" in module.name) == training
        for value in vars(import_module(module.name)).values()
        if isinstance(value, KernelDispatcher)
    }


def find_uncached_kernels() -> list[str]:
    """Excludes the training kernels, which `train` compiles on demand."""
    return sorted(
        f"{kernel.__module__}.{kernel.__name__}"
        for kernel in _find_kernels(training=False) - _find_kernels(training=True)
        if not Path(kernel._cache._cache_file._index_path).exists()
    )


def _print_progress(message: str, *, final: bool = False) -> None:
    """Overwrites the previous message on a terminal, and appends a line to a log."""
    if sys.stderr.isatty():
        sys.stderr.write(f"\r\x1b[K{message}" + ("\n" if final else ""))
    else:
        sys.stderr.write(f"{message}\n")
    sys.stderr.flush()


def compile_kernels() -> None:
    """Fills the cache, and exits with status 1 if a kernel is still missing from it."""
    start_time, steps = time.monotonic(), _list_steps()
    for step_number, (label, run_step) in enumerate(steps.items(), 1):
        _print_progress(f"Compiling kernels [{step_number}/{len(steps)}]: {label}")
        run_step()
    _print_progress(f"Compiled the kernels in {time.monotonic() - start_time:.0f} s.", final=True)
    if uncached := find_uncached_kernels():
        sys.exit(
            f"These kernels are not cached, and would compile at each start: {', '.join(uncached)}."
            " If the cache directory is read-only, set NUMBA_CACHE_DIR to a writable one."
        )


if __name__ == "__main__":
    compile_kernels()
