"""Builds a client's TLS settings from the contents of its certificates and its key."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from topology.interfaces.description import BadValue


def trusting(authorities: bytes | None, *, with_system: bool) -> ssl.SSLContext:
    """Trusts these authorities, in PEM or DER, and perhaps those of the system. Raises `BadValue`."""
    context = ssl.create_default_context() if with_system else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    if authorities is not None:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An intermediate authority may be the one to trust.
        try:
            context.load_verify_locations(cadata=_pem(authorities, b"CERTIFICATE").decode() or authorities)
        except (ssl.SSLError, ValueError):
            raise BadValue("holds no certificate that can be read") from None
    return context


def present(context: ssl.SSLContext, certificates: bytes, key: bytes) -> None:
    """Gives the context a `certificate_chain` to show. Raises `BadValue`, which is about the key."""

    def refuse_to_prompt() -> str:
        raise BadValue("is encrypted; give it without a passphrase, as `openssl pkey -in FILE` prints it")

    try:
        with _piped(certificates) as certificate_path, _piped(_pem(key, b"PRIVATE KEY")) as key_path:
            context.load_cert_chain(certificate_path, key_path, refuse_to_prompt)
    except OSError:  # With a pipe, `ssl` reports a failed seek in place of the cause.
        raise BadValue("is not the private key, in PEM, of the first certificate in cert") from None


def certificate_chain(content: bytes) -> bytes:
    """The certificates in PEM. Raises `BadValue`."""
    trusting(chain := _pem(content, b"CERTIFICATE"), with_system=False)
    return chain


def _pem(content: bytes, kind: bytes) -> bytes:
    """The PEM blocks of one kind, also of a file in UTF-16, with a byte order mark or with indented lines."""
    blocks = re.findall(rb"-----BEGIN [A-Z ]*%b-----.*?%b-----" % (kind, kind), content.replace(b"\0", b""), re.DOTALL)
    return b"".join(line.strip() + b"\n" for block in blocks for line in block.splitlines())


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
