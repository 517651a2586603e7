"""Options that take a file's name or its content, such as certificates, keys and lists of callers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from topology.interfaces.description import BadValue, OptionType, Resource, Secrecy


@dataclass(frozen=True, repr=False)
class FileOrText:
    """A file or a text is the value of such an option. Only a gateway reads the file."""

    path: Path | None
    text: str = ""
    is_beside_source: bool = False
    """Whether a literal names the file by a relative path, so that a plan holds a copy."""

    def read(self, base: Path) -> bytes:
        """`base` is the folder of a relative path. Raises `BadValue`."""
        if self.path is None:
            return self.text.encode()
        try:
            return (base / self.path).read_bytes()
        except OSError as error:  # The name is left out, since it may be a mangled secret.
            raise BadValue(f"names a file that cannot be read: {error.strerror}") from None


def is_pem(text: str) -> bool:
    return "-----BEGIN" in text


def has_private_key(text: str) -> bool:
    return is_pem(text) and "PRIVATE KEY" in text


def public_file(is_content: Callable[[str], bool], check: Callable[[bytes], object] = bytes) -> OptionType:
    """The type of such an option without secrets. `check` raises `BadValue`, for a text or a file that a plan holds."""

    def parse(text: str) -> FileOrText:
        if not is_content(text):
            return FileOrText(Path(text))
        check(text.encode())
        return FileOrText(None, text)

    def parse_file(file: Path) -> FileOrText:
        content = FileOrText(file).read(Path())
        if has_private_key(_ascii_of(content)):
            raise BadValue(
                "names a file with a private key, which a plan must not hold; give the key a file of its own"
            )
        check(content)
        return FileOrText(file.absolute(), is_beside_source=True)

    def parse_literal(text: str, folder: Path) -> FileOrText:
        return parse(text) if is_content(text) or Path(text).is_absolute() else parse_file(folder / text)

    return OptionType(parse, parse_literal=parse_literal, resource=Resource.PUBLIC_FILE, empty_is_absent=False)


def _ascii_of(content: bytes) -> str:
    """The ASCII of a file in any encoding, including UTF-16."""
    return content.replace(b"\0", b"").decode("ascii", errors="ignore")


def _check_certificates(content: bytes) -> None:
    """Refuses a binary file that is no certificate, since it may be a key store."""
    if not is_pem(_ascii_of(content)):
        import ssl  # Slow to import, and every command loads the options.

        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=content)
        except (ssl.SSLError, ValueError):
            raise BadValue("holds no certificate that can be read; convert a key store, such as .p12, to PEM") from None


def _private_key(text: str) -> FileOrText:
    return FileOrText(None, text) if is_pem(text) else FileOrText(Path(text))


_CERTIFICATES = replace(public_file(is_pem, _check_certificates), empty_is_absent=True, secrecy=Secrecy.INLINE)
Certificates = Annotated[FileOrText | None, _CERTIFICATES]
PrivateKey = Annotated[FileOrText | None, OptionType(_private_key, secrecy=Secrecy.INLINE)]
