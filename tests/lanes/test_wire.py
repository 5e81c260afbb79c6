from unittest.mock import Mock

import pytest

from headrace.lanes.wire import Intake

LARGE = bytes(range(256)) * 1000
TRACED = b"NATS/1.0\r\ntraceparent: 00-ab-cd-01\r\n\r\n"
OTHERS = [b"PING\r\n", b"MSG credit 1 17\r\n\r\nMSG lane 2 1\r\nx\r\n", b"-ERR 'MSG lane'\r\n"]
STREAM = [
    b"MSG lane 2 $JS.ACK.1 %d\r\n%b\r\n" % (len(LARGE), LARGE),
    OTHERS[0],
    b"MSG lane 2 0\r\n\r\n",
    OTHERS[1],
    b"HMSG lane 2 $JS.ACK.3 %d %d\r\n%bPING\r\n\r\n" % (len(TRACED), len(TRACED) + 6, TRACED),
    OTHERS[2],
]


@pytest.mark.parametrize("most", [1, 2, 7, 1000, 1 << 20])
def test_messages_are_told_apart_wherever_the_socket_cuts_them(most):
    client, taken, rest = Mock(), [], memoryview(b"".join(STREAM))
    driver = client._transport._io_writer.transport.get_protocol()
    intake = Intake(client)
    intake.takers[b"lane"] = taken.append

    while rest:
        room = intake.get_buffer(-1)
        size = min(most, len(room), len(rest))
        room[:size], rest = rest[:size], rest[size:]
        intake.buffer_updated(size)

    assert taken == [(LARGE, None), (b"", None), (b"PING\r\n", "00-ab-cd-01")]
    assert [call.args[0] for call in driver.data_received.call_args_list] == OTHERS
