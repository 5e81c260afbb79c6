"""Changes to valid bytes, of the kinds that break a decoder: lengths, counts, ends and nesting."""

_NUMBERS = [
    0,
    1,
    0x7F,
    0x80,
    0xFB,
    0xFC,
    0xFD,
    0xFE,
    0xFF,
    0x7FFF,
    0x8000,
    2**31 - 1,
    2**31,
    2**63 - 1,
    2**63,
    -1,
    -2,
]
_WORDS = [
    *(bytes([each]) for each in b'\0\n\r "\\,:.-+e09[]{}\x80\xc3\xed\xf4'),
    *(b"\\u", b"\\ud83d", b"null", b"NULL", b"e999999999", b"e-99999", b"9" * 40, b"0" * 40),
    *(b"\xff" * 9 + b"\1", b"\xfe" + b"\xff" * 8 + b"\1", b"\xfe\xff\xff\xff\x0f"),  # As varints.
]
LONGEST = 1 << 14


def mutated(data, others, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 1, 2, 2, 3, 8])):
        at, size = chance.randint(0, len(data)), chance.choice([1, 1, 2, 3, 4, 8])
        match chance.randrange(10):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + chance.choice([size, 50])]
            case 2:
                number = chance.choice([*_NUMBERS, len(data), len(data) - at]) % 256**size
                data[at : at + size] = number.to_bytes(size, chance.choice(["little", "big"]))
            case 3:
                data[at : at + chance.randrange(2)] = chance.choice(_WORDS)
            case 4:
                data[at:at] = data[at : at + size] * chance.choice([1, 1, 2, 40, 600, 4000])
            case 5:
                other = chance.choice(others)
                data[at : at + size] = other[chance.randint(0, len(other)) :][
                    : chance.choice([size, 20, 200])
                ]
            case 6 if at < len(data):
                data[at] ^= 1 << chance.randrange(8)
            case 7 | 8 if at < len(data):
                data[at] = (data[at] + chance.choice([-4, -2, -1, 1, 2, 4])) % 256
            case _:
                data[at : at + size] = chance.randbytes(size)
    return bytes(data[:LONGEST])
