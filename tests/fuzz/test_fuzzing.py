"""Every codec, under AddressSanitizer, on valid inputs that were changed at random."""

import json
import pickle
import random
import re
import subprocess
import sys

import pytest

from tests.fuzz import planted, sanitizing
from tests.fuzz.recording import binlog_samples
from tests.fuzz.rounds import Order
from tests.fuzz.samples import plain_samples

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="It preloads gcc's libasan"),
    pytest.mark.timeout(0),
]

CASES = 100
PARTS = ["parsers", "mariadb", "others"]
# The targets and codecs that take no bytes from outside. Their build is too costly for every run.
# Codecs that share a buffer must both be sanitized, or one writes where the other has poisoned.
OTHERS = {
    *("database_encoders", "json_encoder", "binary_encoders", "mysql_forms", "mysql_arrays", "folded_images"),
    *("packed_rows", "stored_sums", "stored_bags", "keyed_stores"),
}
NO_PARSER = re.compile(r"\.(state|parts|text|writing|digests|hashing|folding|conversions)\b")
FAULTS = {
    "reads_past_its_input": "heap-buffer-overflow",
    "reads_past_a_column": "heap-buffer-overflow",
    "writes_past_its_output": "use-after-poison",
    "hangs": "in hangs",
    "allocates": "requested allocation size",
    "raises_another_error": "AssertionError",
}


def run(codecs, order):
    """What became of each target."""
    sanitizing.build(codecs)
    command = [sys.executable, "-m", "tests.fuzz.rounds", *codecs]
    output = subprocess.check_output(
        command, input=pickle.dumps(order), cwd=sanitizing.ROOT, env=sanitizing.environment()
    )
    outcomes, loaded = json.loads(output)
    assert set(codecs) - set(loaded) == set(), "These need a target"
    return {name.rpartition(".")[2]: outcome for name, outcome in outcomes.items()}


@pytest.mark.routine("parsers")
@pytest.mark.parametrize(
    ("part", "share"), [("parsers", 0.65), ("mariadb", 0.1), ("others", 0.25)], ids=PARTS
)
async def test_a_codec_returns_or_raises_its_own_error(part, share, new_database, pytestconfig):
    minutes, only = pytestconfig.getoption("cpu_minutes", None) or 0, pytestconfig.getoption("target", None)
    seed = pytestconfig.getoption("fuzz_seed", None) or (random.randrange(1, 10**6) if minutes else 1)
    if part == "mariadb":
        samples = await binlog_samples(new_database("mariadb"))
    else:
        samples = {
            name: each for name, each in plain_samples().items() if (name in OTHERS) == (part == "others")
        }
    if part == "parsers":
        samples |= await binlog_samples(new_database("mysql"))
    samples = {
        f"tests.fuzz.targets.{name}": each for name, each in samples.items() if not only or name in only
    }
    if not samples:
        pytest.skip("That target is in another part")
    codecs = [name for name in sanitizing.CODECS if part == "others" or not NO_PARSER.search(name)]

    outcomes = run(codecs, Order(samples, seed, CASES, 60 * minutes * share / len(samples)))

    faults = [
        f"{name}, seed {seed}, on {each['input'][:2000]}\n{each['fault'][:2500]}"
        for name, each in outcomes.items()
        if "fault" in each
    ]
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)
    print(f"\nSeed {seed}", *(f"{name}: {counts}" for name, counts in outcomes.items()), sep="\n")
    assert [name for name, counts in outcomes.items() if not counts.get("taken")] == []


@pytest.mark.exhaustive
def test_planted_faults_are_found():
    sample = bytes(planted.SIZE)
    samples = {f"{planted.__name__}.{name}": [(sample,)] for name in FAULTS}

    outcomes = run(
        ["headrace.formats.columns", "headrace.formats.literals"], Order(samples, cases=50, patience=0.3)
    )

    for name, words in FAULTS.items():
        assert words in outcomes[name]["fault"]
        assert outcomes[name]["input"] != repr(sample)
