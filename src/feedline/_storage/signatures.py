"""Files that are not what a reader takes them for, known by their first bytes."""

import re

from feedline.errors import DataError

START_BYTES = 512
_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n(ext-.*\n)*oid sha256:")
_UNPACK = "unpack it first"
_NOT_TEXT = {
    rb"(?s).{257}ustar(  )?\x00": "a tar archive; use read_webdataset, or unpack it first",
    rb"PK(\x03\x04|\x05\x06|\x07\x08)": (
        "a zip archive or a workbook; name the files in an archive as in 'zip://*.txt::data.zip', "
        "and save a workbook as CSV"
    ),
    rb"\xd0\xcf\x11\xe0": "a workbook or a document; save it as CSV or text",
    rb"7z\xbc\xaf\x27\x1c": f"a 7z archive; {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR archive; {_UNPACK}",
    rb"\x04\x22\x4d\x18": f"compressed with LZ4; {_UNPACK}",
    rb"\xff\x06\x00\x00sNaPpY": f"compressed with Snappy; {_UNPACK}",
    rb"\x1f\x9d|\x5d\x00\x00|x[\x01\x9c\xda]": f"compressed as .Z, .lzma or .deflate; {_UNPACK}",
    rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|\xfd7zXZ\x00|BZh[1-9]1AY&SY": f"compressed once more than expected; {_UNPACK}",
    rb"PAR1(\x15|\x19)": "a Parquet file; use read_parquet",
    rb"ARROW1\x00|\xff\xff\xff\xff": "an Arrow file",
    rb"ORC[\x00-\x08\x0e-\x1f]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"SQLite format 3\x00": "an SQLite database",
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy file; use from_arrays",
    rb"%PDF-\d": "a PDF document",
    rb"\x89PNG\r\n|\xff\xd8\xff": "an image",
}
LFS_PROBLEM = "it is a Git LFS pointer, not the data; run `git lfs pull`"


def is_lfs_pointer(start: bytes) -> bool:
    return bool(_LFS_POINTER.match(start))


def refuse_lfs_pointer(start: bytes, path: str, record: int | None = None) -> None:
    if is_lfs_pointer(start):
        raise DataError(f"cannot read {path}: {LFS_PROBLEM}", path=path, record=record)


def refuse_unless_text(start: bytes, path: str) -> None:
    refuse_lfs_pointer(start, path)
    for pattern, what in _NOT_TEXT.items():
        if re.match(pattern, start):
            raise DataError(f"cannot read {path} as text: it is {what}", path=path)
