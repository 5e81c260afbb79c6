"""The target alone, on a real disk and a real MinIO, cut off at each step that it takes there."""

import asyncio
import errno
import gzip
import itertools
import os
import random
from contextlib import suppress

import pyarrow as pa
import pytest

from headrace.connectors.contract import Tag
from headrace.connectors.files.manifest import read_manifest, read_page
from headrace.connectors.files.writing import export, parts
from headrace.connectors.files.writing.placing import folder_of
from headrace.connectors.files.writing.target import FileTarget
from headrace.errors import Interrupted, NoRoom, Refused
from headrace.formats import change_rows
from headrace.messages.files import CsvOutput, FileOutput
from headrace.messages.plan import TargetPlan
from headrace.messages.survey import Extract, SourceSurvey, Survey
from headrace.storage.bucket import BucketStorage
from headrace.storage.folder import FolderStorage
from headrace.tables import Column, Kind, Table, Type

OUTPUT = FileOutput(file_format="csv", compression="uncompressed", csv=CsvOutput(header=False))
COLUMN = Column(name="v", type=Type(kind=Kind.TEXT), native_type="text")


class Crash(BaseException):
    pass


class Failing:
    """A storage that calls `act` before the step with this number. Only changes count as steps."""

    def __init__(self, storage, step, act):
        self._storage, self._left, self._act = storage, step, act

    def __getattr__(self, name):
        if name in ("put", "remove", "stage", "publish", "discard"):
            self._left -= 1
            if self._left == -1:
                self._act()
        return getattr(self._storage, name)


async def unheard(*_):
    pass


class Lineage:
    """Plays the writer's steps. `done` and `tokens` are what the store would have."""

    def __init__(self, storage, chunks, run="run", *, tables=("t",), appended=False, output=OUTPUT):
        self.storage, self.chunks, self.run, self.appended = storage, chunks, run, appended
        extracts = [
            Extract(label=name, table=Table(dialect="x", namespace="", name=name, columns=(COLUMN,)))
            for name in tables
        ]
        source = SourceSurvey(
            alias="", namespace="", default_namespace="", extracts=extracts, appended=appended
        )
        self.survey, self.plan = (
            Survey(sources=[source]),
            TargetPlan(connection_id="", database="", files=output),
        )
        self.done, self.tokens, self.attempts = 0, [], 0

    async def attempt(self, storage=None):
        self.attempts = number = self.attempts + 1
        target = FileTarget(storage or self.storage, self.plan, Tag(self.run, number, self.run))
        layout = await target.lay_out(self.survey, structure_only=False)
        await target.open()
        await target.recover(layout, self.tokens)
        self._hold(number)
        self.tokens = []
        opened = target.change_sink(self.survey, layout, unheard) if self.appended else None
        async with opened or target.sink(self.survey, layout, None, unheard) as sink:
            for chunk in self.chunks[self.done :]:
                for table, values in chunk:
                    rows = pa.record_batch({"v": values})
                    await sink.write(table, change_rows.of_snapshot(0, rows, 0) if self.appended else rows)
                token = await sink.prepare(())
                self._hold(number)
                self.done, self.tokens = self.done + 1, [token]
                await sink.commit(token)
                self._hold(number)
                self.tokens = []
        await target.build(self.survey, layout, 1, unheard)
        await target.settle(self.survey, layout, unheard)
        self._hold(number)
        await target.forget()

    def _hold(self, attempt):
        if attempt != self.attempts:
            raise Interrupted("The attempt is over.")

    def content(self, path):
        with self.storage.open(path) as file:
            return file.read()

    def visible(self):
        paths = (each.path for each in self.storage.files(self.run) if each.path.endswith(".csv"))
        return [line.split(",")[0] for path in paths for line in self.content(path).decode().splitlines()]

    def assert_exact(self):
        expected = sorted(value for chunk in self.chunks for _, values in chunk for value in values)
        assert sorted(self.visible()) == expected
        manifest = read_manifest(self.storage, f"{self.run}/manifest.json")
        listed = {f"{self.run}/{part.path}": part for table in manifest.tables for part in table.parts}
        assert sorted(listed) == [e.path for e in self.storage.files(self.run) if e.path.endswith(".csv")]
        assert manifest.complete is (None if self.appended else True)
        assert sum(t.rows for t in manifest.tables) == sum(p.rows for p in listed.values()) == len(expected)


@pytest.fixture(params=["folder", "bucket"])
def storage(request, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_FILE_ROOTS", str(tmp_path))
    if request.param == "folder":
        yield FolderStorage(str(tmp_path))
    else:
        bucket = request.getfixturevalue("bucket")
        yield BucketStorage(bucket.settings, bucket.name)


on_disk = pytest.mark.parametrize("storage", ["folder"], indirect=True)
CHUNKS = [[(0, ["a", "b"]), (1, ["c"])], [(0, ["d"])]]


async def test_a_run_that_fails_removes_the_parts_that_no_token_names(request, storage):
    lineage = Lineage(storage, [[(0, ["a"])], [(0, ["b"]), (1, ["c"]), (2, ["d"])]], tables=("t", "u"))

    with pytest.raises(IndexError):  # There is no third table.
        await lineage.attempt()

    assert lineage.visible() == ["a"]
    assert list(storage.files(".headrace-run/1")) == []
    if isinstance(storage, BucketStorage):
        assert request.getfixturevalue("bucket").uploads() == []


def crash():
    raise Crash


@pytest.mark.parametrize("mode", ["load", "cdc"])
@pytest.mark.routine("folder-load")
async def test_a_crash_at_any_step_leaves_each_row_once(request, storage, mode):
    for step in itertools.count():
        lineage = Lineage(storage, CHUNKS, f"run{step}", tables=("t", "u", "empty"), appended=mode == "cdc")
        try:
            await lineage.attempt(Failing(storage, step, crash))
        except Crash:
            stored = [value for chunk in CHUNKS[: lineage.done] for _, values in chunk for value in values]
            assert set(lineage.visible()) <= set(stored)
            await lineage.attempt()
        else:
            break
        lineage.assert_exact()
        assert storage.names(f".headrace-{lineage.run}") == []
    assert step > 15
    if isinstance(storage, BucketStorage):
        assert request.getfixturevalue("bucket").uploads() == []


@pytest.mark.parametrize("mode", ["load", "cdc"])
@pytest.mark.exhaustive
async def test_a_writer_that_freezes_at_any_step_does_no_harm_when_it_wakes(storage, mode):
    for step in itertools.count():
        lineage = Lineage(storage, CHUNKS, f"run{step}", tables=("t", "u", "empty"), appended=mode == "cdc")
        with suppress(Interrupted, Refused):
            await lineage.attempt(Failing(storage, step, lambda: asyncio.run(lineage.attempt())))  # noqa: B023
        lineage.assert_exact()
        if lineage.attempts == 1:
            break
    assert step > 15


@on_disk
async def test_parts_roll_at_their_size_and_each_is_a_whole_file(storage, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 190_000)
    values = [random.Random(n).randbytes(70_000).hex() for n in range(5)]
    output = OUTPUT.but(compression="gzip", csv=CsvOutput())
    lineage = Lineage(storage, [[(0, [value]) for value in values]], output=output)

    await lineage.attempt()

    found = {
        e.path: gzip.decompress(lineage.content(e.path)).decode().split() for e in storage.files("run/t")
    }
    assert found == {
        "run/t/part-0-001.csv.gz": ["v", *values[:2]],
        "run/t/part-0-002.csv.gz": ["v", *values[2:4]],
        "run/t/part-0-003.csv.gz": ["v", values[4]],
    }


@on_disk
async def test_a_long_stream_moves_its_older_parts_to_further_manifests(storage, monkeypatch):
    monkeypatch.setattr(export, "PARTS_IN_A_MANIFEST", 2)
    lineage = Lineage(storage, [[(0, [str(n)])] for n in range(5)], appended=True)

    await lineage.attempt()

    lineage.assert_exact()
    newest = read_page(storage, "run/manifest.json")
    assert newest.earlier == ("manifest-001.json", "manifest-002.json")
    assert [part.path for part in newest.tables[0].parts] == ["t/part-0-005.csv"]


@on_disk
async def test_a_full_disk_is_named_and_the_next_attempt_goes_on(storage, monkeypatch):
    lineage, fsync = Lineage(storage, CHUNKS, tables=("t", "u")), os.fsync

    def filling(descriptor):
        if lineage.done and not lineage.tokens:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", filling)
    with pytest.raises(NoRoom, match=r"Cannot write .*run/t/part-0-002.csv: the disk is full.* Make room"):
        await lineage.attempt()
    assert lineage.visible() == ["a", "b", "c"]
    monkeypatch.setattr(os, "fsync", fsync)
    await lineage.attempt()

    lineage.assert_exact()


@pytest.mark.routine("folder")
async def test_a_staged_part_that_someone_has_removed_stops_the_run(storage):
    lineage = Lineage(storage, CHUNKS, tables=("t", "u"))
    with pytest.raises(Crash):
        await lineage.attempt(Failing(storage, 6, crash))
    assert lineage.tokens
    storage.discard(".headrace-run/1")

    with pytest.raises(Refused, match="removed before it got its name"):
        await lineage.attempt()


def test_no_two_names_share_a_folder_and_none_is_hidden_or_too_long():
    names = ["a/b", "a%2Fb", "a\\b", ".", ".git", "manifest.json", "line\n", "中" * 100, "中" * 101, "é b.c"]

    assert [folder_of(name) for name in names if "中" not in name] == [
        "a%2Fb", "a%252Fb", "a%5Cb", "%2E", "%2Egit", "%6Danifest.json", "line%0A", "é b.c",
    ]  # fmt: skip
    assert len({folder_of(name) for name in names if len(folder_of(name).encode()) <= 255}) == len(names)
