"""The sanitized process. It takes codecs' names, and an `Order` on its input, and prints the outcomes."""

import faulthandler
import json
import os
import pickle
import pkgutil
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import dataclass
from importlib.util import spec_from_file_location

from tests.fuzz.mutating import mutated
from tests.fuzz.sanitizing import BUILT, SHARED


@dataclass
class Order:
    samples: dict  # For each target's dotted name, valid inputs: each is the bytes and any further arguments.
    seed: int = 1
    cases: int = 0  # For each target. It goes on until it has had its `seconds` of CPU time too.
    seconds: float = 0
    patience: float = 10  # In CPU seconds, for one case.


class _Sanitized(list):
    def find_spec(self, name, *_):
        return spec_from_file_location(name, BUILT / f"{name}.so") if name in self else None


def _fuzz(name, target, order, trace):
    """`trace` always has the input under way, as the process may end at any moment."""
    samples = order.samples[name]
    chance, pool, others = random.Random(f"{order.seed} {name}"), list(samples), [each[0] for each in samples]
    counts, seen, end = Counter(), set(), time.process_time() + order.seconds

    def run(data, *more):
        os.ftruncate(trace, os.pwrite(trace, data, 0))
        signal.setitimer(signal.ITIMER_PROF, order.patience)
        target(data, chance, *more)

    for sample in samples:
        run(*sample)
    while counts.total() < order.cases or time.process_time() < end:
        data, *more = chance.choice(chance.choice([samples, pool]))
        data = mutated(data, others, chance)
        try:
            run(data, *more)
            outcome, kept = "taken", chance.random() < 0.05
        except target.raises as error:
            cause = re.sub(r"\d+", "", str(error))
            outcome, kept = "refused", cause not in seen
            seen.add(cause)
        counts[outcome] += 1
        if kept:  # It has got somewhere, so further changes may get further.
            pool.append((data, *more))
    signal.setitimer(signal.ITIMER_PROF, 0)
    return counts


def _apart(name, order):
    """In a process of its own, so that the other targets are still run if this one crashes."""
    target = pkgutil.resolve_name(name)
    with tempfile.TemporaryFile() as trace, tempfile.TemporaryFile() as output:
        if not (child := os.fork()):
            os.dup2(output.fileno(), 2)
            try:
                counts = json.dumps(_fuzz(name, target, order, trace.fileno())).encode()
                os.ftruncate(trace.fileno(), os.pwrite(trace.fileno(), counts, 0))
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        if not os.waitpid(child, 0)[1]:
            return json.load(trace)
        output.seek(0)
        return {"input": repr(trace.read()), "fault": output.read().decode(errors="replace")}


def main():
    del os.environ["LD_PRELOAD"]  # Not for protoc.
    faulthandler.register(signal.SIGPROF, chain=True)  # Says where it hangs, and ends the process.
    # Unpickling the samples imports codecs, so these come first.
    sys.meta_path.insert(0, _Sanitized([SHARED, *sys.argv[1:]]))
    order = pickle.load(sys.stdin.buffer)
    outcomes = {name: _apart(name, order) for name in order.samples}
    loaded = [name for name, each in sys.modules.items() if str(BUILT) in str(vars(each).get("__file__"))]
    print(json.dumps([outcomes, loaded]), flush=True)
    os._exit(0)  # Freeing every module is slow here.


if __name__ == "__main__":
    main()
