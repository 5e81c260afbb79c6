"""Runs the statements that follow a table's rows: keys, indexes and constraints."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from headrace.connectors.contract import Notify
from headrace.connectors.database.session import Fault, ServerRefused, Session
from headrace.errors import Refused
from headrace.messages.layout import Layout, Placement, Statement
from headrace.messages.survey import Survey
from headrace.tables import Note

_TABLES_PER_COMMIT = 25


async def build(
    survey: Survey,
    layout: Layout,
    session: Session,
    connect: Callable[[], Awaitable[Session]],
    workers: int,
    notify: Notify,
) -> None:
    waiting = _batches(survey, layout)

    async def work(own: Session) -> None:
        while waiting:
            tables = waiting.popleft()
            statements = [statement for placement in tables for statement in placement.completion]
            if len(tables) == 1 or not await own.try_together(each.sql for each in statements):
                for statement in statements:
                    await apply(own, statement, notify)

    async def work_beside() -> None:
        async with await connect() as own:
            await work(own)

    async with asyncio.TaskGroup() as group:
        group.create_task(work(session))
        for _ in range(min(workers, len(waiting)) - 1):
            group.create_task(work_beside())
    for statement in layout.links:
        await apply(session, statement, notify)


def _batches(survey: Survey, layout: Layout) -> deque[list[Placement]]:
    """The largest table first, so that the others fit around it. Small ones share a commit."""
    tables = zip(survey.extracts(), layout.placements, strict=True)
    alone, small = [], []
    for extract, placement in sorted(tables, key=lambda pair: -pair[0].table.estimated_bytes):
        # The locks of several tables could deadlock with whoever else writes to them.
        idle = placement.created and not survey.sources[0].followed
        plain = not any(each.unless or each.caveat for each in placement.completion)
        if placement.completion and extract.is_small and idle and plain:
            small.append(placement)
        elif placement.completion:
            alone.append([placement])
    shared = (small[at : at + _TABLES_PER_COMMIT] for at in range(0, len(small), _TABLES_PER_COMMIT))
    return deque([*alone, *shared])


async def apply(session: Session, statement: Statement, notify: Notify) -> None:
    table, subject = statement.table, statement.subject
    if statement.unless and await session.fetch(statement.unless):
        return await notify(Note.left_out(table, subject, "some of the rows break it"))
    try:
        await session.execute(statement.sql)
    except ServerRefused as refusal:
        if refusal.fault is Fault.EXISTS:  # An earlier attempt got this far.
            return None
        if statement.otherwise:
            for other in statement.otherwise:
                await apply(session, other, notify)
        elif statement.required or refusal.fault is Fault.DENIED:
            raise Refused(
                f"The {subject} of {table} cannot be built: {refusal.message}.",
                remedy=f"{refusal.remedy or 'Correct that in the target.'} Then start again to resume.",
            ) from refusal
        else:
            await notify(Note.left_out(table, subject, f"the target answered: {refusal.message}"))
    else:
        if statement.caveat:
            await notify(Note(kind="warning", table=table, subject=subject, message=statement.caveat))
