"""Turns what the store knows into log entries and public events.

An event leaves the outbox only after JetStream has stored it, and has a key by which a repeat is dropped.
"""

from datetime import UTC, datetime

from headrace.messages.events import (
    JobStateEvent,
    LogEntry,
    ProgressEvent,
    StateEvent,
    event_subject,
    shorten,
)
from headrace.messages.runs import ACTIVE, Status
from headrace.messages.stats import Progress, Stats
from headrace.store import Store, Transaction, jobs, logs, metrics, outbox, stats
from headrace_stats import entries
from headrace_stats.jetstream import JetStream

_BATCH = 200


class Publisher:
    def __init__(self, store: Store, jetstream: JetStream) -> None:
        self._store, self._jetstream = store, jetstream

    async def catch_up(self) -> None:
        async with self._store.transaction() as tx:
            waiting = await outbox.waiting_runs(tx)
        # Transitions are logged first, so that the API has them while NATS is away.
        logged = {run_id: await self._write_log(run_id) for run_id, has in waiting.items() if "news" in has}
        await self._jetstream.declare()
        for run_id, has in waiting.items():
            is_told = run_id not in logged or (
                await self._publish_log(run_id) and await self._publish_states(run_id, logged[run_id])
            )
            if is_told and "progress" in has and await self._publish_progress(run_id):
                await self._publish_log(run_id)

    async def _write_log(self, run_id: str) -> list[int]:
        """Log the run's transitions, and its figures if it has ended. Return the IDs of those transitions."""
        async with self._store.transaction() as tx:
            found = await outbox.states(tx, run_id)
            states = {number: state for number, state in found.items() if isinstance(state, StateEvent)}
            end = next((state for state in states.values() if state.status not in ACTIVE), None)
            new = {}
            if end and (figures := await stats.of_run(tx, run_id)):
                new = await _completed_tables(tx, figures, end.timestamp)
                new["total"] = entries.of_total(figures, end.timestamp)
            new |= {f"state-{number}": entries.of_state(state) for number, state in states.items()}
            await logs.add(tx, run_id, new)
        return list(found)

    async def _publish_log(self, run_id: str) -> bool:
        """Return False if another stats service is at this run."""
        while True:
            async with self._store.transaction() as tx:
                if not await outbox.claim(tx, run_id):
                    return False
                batch = await outbox.entries(tx, run_id, _BATCH)
                for key, event in batch.items():
                    await self._jetstream.publish(event_subject(run_id, "log"), event, key)
                await outbox.entries_published(tx, run_id, list(batch))
            if len(batch) < _BATCH:
                return True

    async def _publish_states(self, run_id: str, logged: list[int]) -> bool:
        """Publish those transitions in order. Return False if another stats service is at this run."""
        for number in logged:
            async with self._store.transaction() as tx:
                if not await outbox.claim(tx, run_id):
                    return False
                if state := (await outbox.states(tx, run_id)).get(number):
                    await self._publish_state(tx, run_id, number, state)
        return True

    async def _publish_state(
        self, tx: Transaction, run_id: str, number: int, state: StateEvent | JobStateEvent
    ) -> None:
        last = None if state.status in ACTIVE else await stats.of_run(tx, run_id)
        if last:
            await self._send_progress(last, "last")
        event = state.but(error=shorten(state.error) if state.error else None)
        await self._jetstream.publish(event_subject(run_id, "state"), event, str(number))
        if last:
            await _progress_published(tx, last)
        await outbox.state_published(tx, number)

    async def _publish_progress(self, run_id: str) -> bool:
        """It also logs the tables that are newly complete, and tells whether there were any."""
        completed = {}
        async with self._store.transaction() as tx:
            # Another stats service may have been quicker.
            if not await outbox.claim(tx, run_id) or not await outbox.progress_is_due(tx, run_id):
                return False
            if not (figures := await stats.of_run(tx, run_id)):
                await self._publish_job_progress(tx, run_id)
            elif figures.status == Status.RUNNING and not await outbox.states(tx, run_id):
                completed = await _completed_tables(tx, figures, datetime.now(UTC))
                await logs.add(tx, run_id, completed)
                await self._send_progress(figures, str(figures.target.duration))
                await _progress_published(tx, figures)
        return bool(completed)

    async def _publish_job_progress(self, tx: Transaction, run_id: str) -> None:
        if (job := await jobs.of_run(tx, run_id)) and (nodes := await metrics.newest(tx, run_id)):
            event = entries.of_job_progress(job, nodes)
            await self._jetstream.publish(event_subject(run_id, "progress"), event, str(event.timestamp))
            await outbox.progress_published(tx, run_id)

    async def _send_progress(self, figures: Stats, key: str) -> None:
        progress = {name: getattr(figures, name) for name in Progress.model_fields}
        progress["error"] = shorten(figures.error) if figures.error else None
        event = ProgressEvent(
            stream_id=figures.stream_id, config_id=figures.config_id, timestamp=datetime.now(UTC), **progress
        )
        await self._jetstream.publish(event_subject(figures.stream_id, "progress"), event, key)


async def _progress_published(tx: Transaction, figures: Stats) -> None:
    sizes = figures.source.sum_data_size, figures.target.sum_data_size
    await outbox.progress_published(tx, figures.stream_id, *sizes)


async def _completed_tables(tx: Transaction, figures: Stats, timestamp: datetime) -> dict[str, LogEntry]:
    """Entries for the tables that this run has completed and not yet logged."""
    if not any(table.complete for table in figures.tables):
        return {}
    written = await stats.tables_written(tx, figures.stream_id)
    known = await logs.keys(tx, figures.stream_id, "table-")
    return {
        key: entries.of_table(figures, table, timestamp)
        for number, table in enumerate(figures.tables)
        if table.complete and number in written and (key := f"table-{number}") not in known
    }
