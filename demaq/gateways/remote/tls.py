"""Builds a client's TLS settings from the contents of its certificates and its key."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from topology.interfaces.description import BadValue

_PEM_BLOCK = re.compile(rb"(-----BEGIN [A-Z0-9 ]+-----)(.*?)(-----END [A-Z0-9 ]+-----)", re.DOTALL)


def trusting(authorities: bytes | None, *, with_system: bool) -> ssl.SSLContext:
    """Trusts these authorities, in PEM or DER, and perhaps those of the system. Raises `BadValue`."""
    context = ssl.create_default_context() if with_system else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    if authorities is not None:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An intermediate authority may be the one to trust.
        try:
            context.load_verify_locations(cadata=_pem(authorities).decode() or authorities)
        except (ssl.SSLError, ValueError):
            raise BadValue("holds no certificate that can be read") from None
    return context


def present(context: ssl.SSLContext, certificates: bytes, key: bytes) -> None:
    """Gives the context a client certificate. Raises `BadValue`, which is about the key."""

    def refuse_to_prompt() -> str:
        raise BadValue("is encrypted; give it without a passphrase, as `openssl pkey -in FILE` prints it")

    try:
        with _piped(_pem(certificates)) as certificate_path, _piped(_pem(key)) as key_path:
            context.load_cert_chain(certificate_path, key_path, refuse_to_prompt)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise BadValue("does not belong to the first certificate in cert") from None
        reason = f" ({error.reason})" if error.reason else ""
        raise BadValue(
            f"cannot be used: it and the cert must be a private key and a certificate in PEM{reason}"
        ) from None


def _pem(content: bytes) -> bytes:
    """The PEM blocks alone, also of a file in UTF-16, with a byte order mark or with indented lines."""
    blocks = _PEM_BLOCK.findall(content.replace(b"\0", b""))
    return b"".join(line.strip() + b"\n" for block in blocks for line in b"".join(block).splitlines())


@contextmanager
def _piped(content: bytes) -> Iterator[str]:
    """A path from which the content can be read once. `ssl` takes only paths, and a key must not touch a disk."""
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb", buffering=0) as pipe:
            os.set_blocking(writing, False)
            if (pipe.write(content) or 0) < len(content):
                raise BadValue("cannot be used: it or the cert is too large")
        yield f"/dev/fd/{reading}"
