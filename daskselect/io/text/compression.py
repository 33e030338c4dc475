"""Open a text file as a stream of bytes, unpacking it if its name says so."""

from __future__ import annotations

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath

import pyarrow as pa

from ...messages import Message, Option, refusal
from ..files.file import File

ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
COMPRESSED_SUFFIXES = (*ARROW_CODECS, ".xz", ".zip")
READ_AHEAD = 2**20  # unpackers ask for a few kilobytes at a time, and each ask may be a request
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
ASCII_BASED = ("utf-8", "cp125", "iso8859", "ascii")  # their bytes show line breaks and quotes
NAME_ENCODING = Message(" Name its encoding, as in ", Option("encoding", "cp1252"), ".")


def compression_of(file: File) -> str | None:
    suffix = PurePosixPath(file.name).suffix.lower()
    return suffix if suffix in COMPRESSED_SUFFIXES else None


def is_ascii_based(encoding: str) -> bool:
    return encoding.startswith(ASCII_BASED) and encoding != "utf-8-sig"


@contextmanager
def open_bytes(file: File, encoding: str = "utf-8") -> Iterator[pa.NativeFile]:
    """Open the unpacked bytes, transcoded to UTF-8 unless the encoding is based on ASCII."""
    with ExitStack() as stack:
        stream = stack.enter_context(file.open())
        try:
            if compression_of(file):
                stream = _unpack(file, stream, stack)
            if not is_ascii_based(encoding):
                stream = pa.transcoding_input_stream(stream, encoding, "utf-8")
            yield stream
        except UnicodeError as error:
            problem = f"{file.name} is cut off, or is not {encoding} text ({error})."
            raise refusal(problem, NAME_ENCODING) from None
        except _DAMAGE as error:
            if not compression_of(file) or getattr(error, "errno", None):
                raise
            raise ValueError(
                f"{file.name} is cut off, damaged or not a {compression_of(file)} file "
                f"({error}). Copy or export it again."
            ) from None


def _unpack(file: File, packed: pa.NativeFile, stack: ExitStack) -> pa.NativeFile:
    suffix = compression_of(file)
    if suffix == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(packed))
        return pa.PythonFile(stack.enter_context(_only_member(file, archive)), mode="r")
    buffered = pa.BufferedInputStream(packed, READ_AHEAD)
    if suffix == ".xz":
        return pa.PythonFile(stack.enter_context(lzma.LZMAFile(buffered)), mode="r")
    return pa.CompressedInputStream(buffered, ARROW_CODECS[suffix or ""])


def _only_member(file: File, archive: zipfile.ZipFile) -> zipfile.ZipExtFile:
    names = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(names) != 1:
        raise ValueError(
            f"{file.name} holds {len(names)} files, not one. Unpack it and name those to read."
        )
    try:
        return archive.open(names[0])  # type: ignore[return-value]
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise ValueError(f"{file.name} cannot be opened ({error}). Unpack it first.") from None
