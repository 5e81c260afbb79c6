"""A second build of the codecs, with AddressSanitizer, and the environment in which it runs."""

import os
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILT = ROOT / "build" / "sanitized"
CODECS = {
    ".".join(path.relative_to(ROOT / "libs").with_suffix("").parts): path
    for path in ROOT.glob("libs/**/*.pyx")
}
SHARED = "headrace._cython"

# The ordinary build has Python's -fwrapv and -DNDEBUG too.
_FLAGS = ["-shared", "-fPIC", "-pipe", "-w", "-O0", "-fwrapv", "-DNDEBUG", "-fsanitize=address"]
_OPTIONS = {
    "detect_leaks": 0,  # Python does not free everything as it ends.
    "max_allocation_size_mb": 256,
    "hard_rss_limit_mb": 2048,
    "quarantine_size_mb": 16,
    "malloc_context_size": 2,
    "handle_abort": 1,
}
# Growing buffers have room to spare, which would hide a write past what a codec has reserved. So `reserve` of
# columns.pxd is wrapped in a function that tells the sanitizer.
_RESERVE = re.compile(
    r"^static CYTHON_INLINE uint8_t \*(\w+_7columns_reserve)\((.+?) \*(\w+, .+)\) \{$", re.MULTILINE
)
_GUARDED = r"""
#include <sanitizer/asan_interface.h>
static uint8_t *unguarded(\2 *, size_t);
static uint8_t *\1(\2 *buffer, size_t more) {
  size_t before = buffer->capacity;
  uint8_t *room = unguarded(buffer, more);
  if (room && buffer->capacity != before) ASAN_POISON_MEMORY_REGION(room, buffer->capacity - buffer->size);
  if (room) ASAN_UNPOISON_MEMORY_REGION(room, more);
  return room;
}
static uint8_t *unguarded(\2 *\3) {"""


def build(codecs):
    """Compiles the C files of the ordinary build anew, where they have changed."""
    declared = max(path.stat().st_mtime for path in ROOT.glob("libs/**/*.pxd"))
    if not all(_is_newer(_generated(name), max(declared, CODECS[name].stat().st_mtime)) for name in codecs):
        # Whatever it is asked, it first generates them.
        subprocess.run([sys.executable, "setup.py", "--version"], cwd=ROOT, check=True)
    BUILT.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(_compile, [SHARED, *codecs]))


def _compile(name):
    source, library = _generated(name), BUILT / f"{name}.so"
    if not _is_newer(library, source.stat().st_mtime):
        partial = library.with_suffix(f".{os.getpid()}")
        command = ["gcc", *_FLAGS, "-I", sysconfig.get_path("include"), "-o", partial, "-x", "c", "-"]
        subprocess.run(command, input=_RESERVE.sub(_GUARDED, source.read_text()), text=True, check=True)
        partial.replace(library)


def environment():
    # The sanitizer must find C++'s own throw as it starts, or Arrow's first exception ends the process.
    libraries = (
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    )
    return os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": ":".join(f"{name}={value}" for name, value in _OPTIONS.items()),
        "PYTHONMALLOC": "malloc",
        "PYTHONHASHSEED": "0",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }


def _generated(name):
    return ROOT.joinpath("build", "libs", *name.split(".")).with_suffix(".c")


def _is_newer(path, time):
    return path.exists() and path.stat().st_mtime >= time
