"""A file or standard input as blocks of bytes: unpacked, and then as UTF-8 with plain line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import IO, Any

import xxhash

from simfuse.errors import SimfuseError, option
from simfuse.io import limits
from simfuse.io.paths import refusing_unreadable

BLOCK_BYTES = 4 << 20
START_BYTES = 32 << 10
_SAMPLE_BLOCKS = 64  # of START_BYTES each, from which the encoding is told
_UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
)
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


class InputFile:
    """Input that can be read more than once. A pipe is kept in memory for that."""

    def __init__(self, source: Path | str | IO[Any], encoding: str | None, name: str | None = None) -> None:
        """`source` is a path, a stream, or "-" for standard input."""
        self.encoding = encoding
        self.path: Path | None
        self.packed = False
        if isinstance(source, Path):
            self.name = name or source.name or str(source)
            with refusing_unreadable(source), source.open("rb") as file:
                self.path, self._piped = (source, b"") if source.is_file() else (None, file.read())
        else:
            self.name = "standard input" if isinstance(source, str) else "the stream"
            content = (sys.stdin.buffer if isinstance(source, str) else source).read()
            self.path, self._piped = None, content.encode() if isinstance(content, str) else content
        self.size = self.path.stat().st_size if self.path else len(self._piped)
        self.start = next(self.blocks(START_BYTES), b"")

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """The content, out of its gzip, bzip2, xz, Zstandard or zip wrapping."""
        try:
            file = self.path.open("rb") if self.path else io.BytesIO(self._piped)
            with file, self._unpacked(file) as stream:
                self.packed, total = stream is not file, 0
                while block := stream.read(size or BLOCK_BYTES):
                    total += len(block)
                    limits.check_expansion(self.name, self.size, total)
                    yield block
        except SimfuseError:
            raise
        except _DAMAGE as error:
            raise SimfuseError(f"{self.name} is damaged or cut short ({error}); get a fresh copy.") from None

    def digest(self) -> bytes:
        """The same for the same content, however it is packed."""
        digest = xxhash.xxh3_128()
        for block in self.blocks():
            digest.update(block)
        return digest.digest()

    def _unpacked(self, file: IO[bytes]) -> Any:
        start = file.read(8)
        file.seek(0)
        if not start.startswith(b"PK\x03\x04"):
            return next(
                (unpack(file) for magic, unpack in _UNPACKERS.items() if re.match(magic, start)), file
            )
        archive = zipfile.ZipFile(file)
        limits.check_expansion(self.name, self.size, sum(part.file_size for part in archive.infolist()))
        if _WORKBOOK_PARTS & set(archive.namelist()):
            file.seek(0)
            return file
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(members) != 1:
            raise SimfuseError(f"{self.name} holds {len(members)} files; unpack it and name one of them.")
        return archive.open(members[0])

    def text_blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Whole lines of UTF-8, each ending in a line feed."""
        rest = b""
        for block in self.decoded(size):
            if b"\r" in block or rest.endswith(b"\r"):
                block, rest = rest + block, b""
                held = b"\r" * block.endswith(b"\r")  # its line feed may open the next block
                block = block.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + held
            end = block.rfind(b"\n") + 1
            longest = len(rest) + (block.find(b"\n") if end else len(block))
            limits.check(self.name, longest, limits.LINE_BYTES, "bytes in a line")
            if end:
                yield b"".join((rest, memoryview(block)[:end]))
            rest = block[end:] if end else rest + block
        if rest:
            yield rest.removesuffix(b"\r") + b"\n"

    def decoded(self, size: int | None = None) -> Iterator[bytes]:
        """The content as UTF-8, cut anywhere. ASCII at its start is that already."""
        blocks = self.blocks(size)
        for block in blocks:
            if self.encoding is None and _is_ascii(block):
                yield block
            else:
                yield from self._transcoded(chain([block], blocks))

    def _transcoded(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        self.encoding = self.encoding or self._found_encoding()
        try:
            "".encode(self.encoding)  # refuses codecs that are not for text, such as zlib
            for text in codecs.iterdecode(blocks, self.encoding):
                yield text.removeprefix("\ufeff").encode()
        except LookupError:
            raise SimfuseError(
                f"{option('encoding', self.encoding)} is unknown; try utf-8 or cp1252."
            ) from None
        except UnicodeError:
            raise SimfuseError(
                f"{self.name} is not {self.encoding} text throughout; name its encoding with {option('encoding')}."
            ) from None

    def _found_encoding(self) -> str:
        import chardet

        telling = dropwhile(_is_ascii, self.blocks(START_BYTES))
        sample = b"".join(islice(telling, _SAMPLE_BLOCKS))
        if b"\0" not in sample:  # thousands of lines of digits would drown the few letters that tell
            sample = b"".join(line for line in sample.splitlines(keepends=True) if not line.isascii())
        era = chardet.EncodingEra.MODERN_WEB
        found = chardet.detect(sample, encoding_era=era, max_bytes=len(sample), prefer_superset=True)
        if found["encoding"] is None:
            raise SimfuseError(
                f"{self.name} is not text, Excel, Parquet or Arrow; if it is text, name its {option('encoding')}."
            )
        return found["encoding"].lower()


def _is_ascii(content: bytes) -> bool:
    return content.isascii() and b"\0" not in content  # UTF-16 pads letters with zeros
