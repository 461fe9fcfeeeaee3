"""A file or standard input as blocks of bytes: unpacked, and then as UTF-8 with plain line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import xxhash

from simfuse.errors import SimfuseError, option
from simfuse.io import limits

BLOCK_BYTES = 4 << 20
START_BYTES = 32 << 10
_DETECTION_BYTES = 2 << 20
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}
_UNPACKERS |= {b"BZh%d1AY" % level: bz2.open for level in range(1, 9)}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


class InputFile:
    """Input that can be read more than once. A pipe is kept in memory for that."""

    def __init__(self, source: Path | str | IO[Any], encoding: str | None, name: str | None = None) -> None:
        """`source` is a path, a stream, or "-" for standard input."""
        self.encoding = encoding
        self.path: Path | None = None
        self.packed = False
        self._piped = b""
        if isinstance(source, Path):
            self.name = name or source.name or str(source)
            self._open_path(source)
        else:
            self.name = "standard input" if isinstance(source, str) else "the stream"
            content = (sys.stdin.buffer if isinstance(source, str) else source).read()
            self._piped = content.encode() if isinstance(content, str) else content
        self.size = self.path.stat().st_size if self.path else len(self._piped)
        self.start = next(self.blocks(START_BYTES), b"")

    def _open_path(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                if path.is_file():
                    self.path = path
                else:
                    self._piped = file.read()
        except OSError as error:
            raise SimfuseError(f"Cannot read {path}: {error.strerror}.") from None

    @cached_property
    def text_start(self) -> bytes:
        return next(self.text_blocks(START_BYTES), b"")

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """The content, out of its gzip, bzip2, xz or zip wrapping."""
        try:
            with ExitStack() as stack:
                file: Any = stack.enter_context(
                    self.path.open("rb") if self.path else io.BytesIO(self._piped)
                )
                stream, total = stack.enter_context(self._unpacked(file)), 0
                self.packed = stream is not file
                while block := stream.read(size or BLOCK_BYTES):
                    total += len(block)
                    limits.check_expansion(self.name, self.size, total)
                    yield block
        except SimfuseError:
            raise
        except (
            OSError,
            EOFError,
            RuntimeError,
            ValueError,
            zlib.error,
            lzma.LZMAError,
            zipfile.BadZipFile,
        ) as error:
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
                (unpack(file) for magic, unpack in _UNPACKERS.items() if start.startswith(magic)), file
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
        """The content as UTF-8, cut anywhere."""
        decoder, blocks = None, self.blocks(size)
        try:
            for block in blocks:
                if self.encoding is None and block.isascii() and b"\0" not in block:
                    yield block
                    continue
                if decoder is None:
                    if self.encoding is None:  # the more text, the surer the guess
                        block += b"".join(islice(blocks, max(1, _DETECTION_BYTES // len(block))))
                    self.encoding = self.encoding or self._detect_encoding(block)
                    "".encode(self.encoding)  # refuses codecs that are not for text, such as zlib
                    decoder = codecs.getincrementaldecoder(self.encoding)()
                yield decoder.decode(block).removeprefix("\ufeff").encode()
            if decoder:
                yield decoder.decode(b"", final=True).encode()
        except LookupError:
            raise SimfuseError(
                f"{option('encoding', self.encoding)} is unknown; try utf-8 or cp1252."
            ) from None
        except UnicodeError:
            raise SimfuseError(
                f"{self.name} is not {self.encoding} text throughout; name its encoding with {option('encoding')}."
            ) from None

    def _detect_encoding(self, block: bytes) -> str:
        import chardet

        if b"\0" not in block:  # thousands of lines of digits would drown the few letters that tell
            block = b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
        era = chardet.EncodingEra.MODERN_WEB
        found = chardet.detect(block, encoding_era=era, max_bytes=len(block), prefer_superset=True)
        if found["encoding"] is None:
            raise SimfuseError(
                f"{self.name} is not text, Excel, Parquet or Arrow; if it is text, name its {option('encoding')}."
            )
        return found["encoding"].lower()
