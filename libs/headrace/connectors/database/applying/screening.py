"""The rules for bad values, applied to images."""

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.contract import Written
from headrace.connectors.database.applying.replica import Replica
from headrace.connectors.database.rules import Rules
from headrace.formats.arrow import Values
from headrace.formats.changes import Images, Links, Op


async def screened(rules: Rules, replica: Replica, images: Images, written: Written) -> Images:
    sought = pc.greater_equal(images.op, pa.scalar(Op.DELETE, pa.int16()))
    new, complete = pc.invert(sought), images.absent.null_count == len(images)

    def given(place: int) -> Values:
        if place in replica.identity or (not replica.identity and place in replica.written):
            return pc.or_(new, sought)
        if place not in replica.written:
            return pc.and_(new, sought)
        if complete:
            return new
        return pc.and_(new, pc.equal(pc.binary_slice(images.absent, place, place + 1), b"\0").fill_null(True))

    rows, kept = await rules.screen(replica.destination, images.rows, written, given, sought)
    images = images.but(rows=rows)
    if kept is None:
        return images
    rest = without(replica, images, pc.invert(kept))
    return await screened(rules, replica, rest, written)  # Its new deletes may have bad keys.


def without(replica: Replica, images: Images, unwanted: Values) -> Images:
    """An update that is left out deletes its row, so that the target keeps no stale one."""
    if not replica.identity:
        return images.filter(pc.invert(unwanted))
    updates = pc.and_(unwanted, images.are(Op.UPDATE))
    deletes = pc.is_in(images.seq, images.seq.filter(updates))
    return images.but(
        op=pc.if_else(deletes, pa.scalar(Op.DELETE, pa.int16()), images.op),
        links=pc.if_else(deletes, pa.scalar(Links.IGNORED, pa.int16()), images.links),
    ).filter(pc.or_(updates, pc.invert(unwanted)))
