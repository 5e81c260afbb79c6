# Run these through ./dev, which makes the environment that they expect.

set positional-arguments
set quiet

# Without bytecode, every process of a stack would compile our sources anew.
unexport PYTHONDONTWRITEBYTECODE

_list:
    just --list --unsorted

# Copy a generated shop from a real MySQL to a real PostgreSQL, and compare every value
[no-exit-message]
demo *arguments: build
    exec headrace demo "$@"

# Run the headrace command, as in ./dev headrace up
[no-cd]
[no-exit-message]
headrace *arguments: build
    exec headrace "$@"

# Run all but the exhaustive tests on two workers, or pytest with the given arguments
test *arguments: build
    pytest {{ if arguments == "" { "--numprocesses 2 -m 'not exhaustive'" } else { '"$@"' } }}

# Run all tests on two workers
test-all *arguments: build
    pytest --numprocesses 2 "$@"

# Deal 200 faults to loads, streams and a pipeline, or as in ./dev soak --faults 20 --only 'Full disk'
soak *arguments: build
    pytest tests/faults/trial -m exhaustive --capture=no --faults 200 "$@"

# Fuzz the codecs under AddressSanitizer from a new seed, as in ./dev fuzz --cpu-minutes 60
fuzz *arguments: build
    pytest tests/fuzz/test_fuzzing.py --capture no --cpu-minutes 10 "$@"

# Repeat the connector and value tests on the oldest and the newest version of each engine
test-versions *arguments: build
    HEADRACE_TEST_POSTGRES=14 HEADRACE_TEST_MYSQL=8.0 pytest -n 2 tests/connectors tests/end_to_end/values "$@"
    HEADRACE_TEST_POSTGRES=18 HEADRACE_TEST_MYSQL=9 pytest -n 2 tests/connectors tests/end_to_end/values "$@"

# Check style, types, the codecs and the direction of imports
lint: build
    ruff check
    ruff format --check
    mypy
    find libs \( -name '*.pyx' -o -name '*.pxd' \) -exec cython-lint {} +
    lint-imports

# Apply ruff's fixes and layout
format:
    ruff check --fix-only
    ruff format

# Measure against peers, as in ./dev bench load --runs 3
[no-exit-message]
bench *arguments: build
    exec python -m benchmarks "$@"

# Bring requirements.txt in line with pyproject.toml; --upgrade moves every pin to its newest version
pin *arguments:
    pip install --quiet --disable-pip-version-check uv
    uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
        --quiet --no-header --no-annotate --output-file requirements.txt "$@"

# Copy the console's libraries from npm, at the versions in its vendor/packages.json
vendor:
    python scripts/vendor.py

# Install Headrace into .venv and compile its codecs, if anything that they depend on has changed
[script("sh")]
build:
    set -eu
    project=$(cksum pyproject.toml setup.py requirements.txt)
    codecs=$(find libs \( -name '*.pyx' -o -name '*.pxd' \) -exec cksum {} + | sort)
    if [ "$project" != "$(cat .venv/built-project 2>/dev/null)" ]; then
        echo "Installing Headrace and compiling its codecs" >&2
        rm -rf build
        pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
    elif [ "$codecs" != "$(cat .venv/built-codecs 2>/dev/null)" ]; then
        echo "Compiling the codecs" >&2
        python setup.py --quiet build_ext --inplace
    fi
    echo "$project" > .venv/built-project
    echo "$codecs" > .venv/built-codecs
