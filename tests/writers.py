"""Writes the record formats. TensorFlow is too large to install for this; `make test-tensorflow` checks against it."""

import io
import struct
import tarfile
from pathlib import Path

import numpy as np


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def checked(data):
    crc = _crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(message):
    return checked(struct.pack("<Q", len(message))) + checked(message)


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def feature(values):
    if isinstance(values, list):
        return field(1, b"".join(field(1, value) for value in values))
    values = np.atleast_1d(values)
    if values.dtype.kind == "f":
        return field(2, field(1, values.astype("<f4").tobytes()))
    return field(3, field(1, b"".join(map(varint, values.tolist()))))


def example(**features):
    """Bytes come as a list."""
    entries = (field(1, field(1, name.encode()) + field(2, feature(values))) for name, values in features.items())
    return field(1, b"".join(entries))


def tfrecord(records):
    return b"".join(framed(example(**record)) for record in records)


def tar(members, format=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def arrow(table, rows=None, compression=None, stream=False):
    """In Arrow's file or stream format, with so many rows in each batch."""
    import pyarrow as pa

    table, sink, options = pa.table(table), pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression)
    with (pa.ipc.new_stream if stream else pa.ipc.new_file)(sink, table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return sink.getvalue().to_pybytes()


def saved(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def megatron(prefix, documents, code=8, multimodal=False):
    """A document is a list of sequences. Gives the path of the tokens."""
    dtype = np.dtype({1: "u1", 2: "i1", 3: "i2", 4: "i4", 5: "i8", 6: "f8", 7: "f4", 8: "u2"}[code])
    sequences = [np.array(sequence, dtype) for document in documents for sequence in document]
    lengths, borders = np.int32(list(map(len, sequences))), np.cumsum([0, *map(len, documents)])
    parts = lengths, (np.cumsum(lengths) - lengths) * dtype.itemsize, borders, np.zeros(len(lengths) * multimodal, "i1")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(borders))
    saved(Path(f"{prefix}.idx"), header + b"".join(part.tobytes() for part in parts))
    return saved(Path(f"{prefix}.bin"), b"".join(one.tobytes() for one in sequences))
