"""Builds the Cython codecs. Everything else about the distribution is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

cores = os.cpu_count() or 1
codecs = [
    Extension(".".join(path.with_suffix("").parts[1:]), [str(path)], extra_compile_args=["-O3", "-g0"])
    for path in sorted(Path("libs").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        codecs,
        build_dir="build",
        nthreads=cores,
        include_path=["libs"],
        # The codecs check every length themselves.
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": cores}},
)
