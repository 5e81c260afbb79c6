"""Runs the statements that follow a table's rows: keys, indexes and constraints."""

import asyncio
from collections.abc import Awaitable, Callable

from headrace.connectors.contract import Notify
from headrace.connectors.database.session import Fault, ServerRefused, Session
from headrace.errors import Refused
from headrace.messages.layout import Layout, Statement
from headrace.messages.survey import Survey
from headrace.tables import Note


async def build(
    survey: Survey,
    layout: Layout,
    session: Session,
    connect: Callable[[], Awaitable[Session]],
    workers: int,
    notify: Notify,
) -> None:
    # The largest first, so that the others fit around it.
    extracts = survey.extracts()
    unbuilt = (number for number, placement in enumerate(layout.placements) if placement.completion)
    waiting = sorted(unbuilt, key=lambda number: extracts[number].table.estimated_bytes)

    async def work(own: Session) -> None:
        while waiting:
            for statement in layout.placements[waiting.pop()].completion:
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
