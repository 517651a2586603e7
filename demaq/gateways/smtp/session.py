"""An SMTP connection, within limits on connections, idle time and the bytes of the mails that arrive at once."""

import asyncio
import socket
import ssl
from io import BytesIO
from typing import Protocol

from aiosmtpd import smtp

from demaq.gateways.network.connections import Listener
from topology.units import MEBIBYTE

MAX_CONNECTIONS = 100
IDLE_SECONDS = 60
MAIL_SECONDS = 600
"""How long a mail's content may take to arrive."""
MAX_ARRIVING_BYTES = 128 * MEBIBYTE
"""The limit on all mails of a port that are not yet answered. There is always room for two of the largest."""
_END_OF_DATA = b"\r\n.\r\n"


class MailHandler(Protocol):
    """A mail handler takes the mails that sessions have received."""

    async def take(self, sender: str, recipients: list[str], content: bytes) -> str:
        """Returns the SMTP reply to a mail."""


class Sessions:
    """The sessions of one port, with the limits that they share. Calling it makes the protocol of a new one."""

    def __init__(
        self, handler: MailHandler, listener: Listener, max_mail_bytes: int, tls: ssl.SSLContext | None
    ) -> None:
        self.handler = handler
        self.listener = listener
        self.max_mail_bytes = max_mail_bytes
        self.tls = tls
        self.free_bytes = max(MAX_ARRIVING_BYTES, 2 * max_mail_bytes)
        self.open: dict[_Session, None] = {}
        """The one that has been silent for longest is first."""

    def __call__(self) -> smtp.SMTP:
        return _Session(self)

    def make_room(self) -> None:
        """Ends the longest silent connection that is not within a mail, which may be the newest."""
        if len(self.open) > MAX_CONNECTIONS:
            session = next(session for session in self.open if not (session.envelope and session.envelope.rcpt_tos))
            session.hang_up("there are too many connections")


class _Session(smtp.SMTP):
    line_length_limit = 64 * 1024  # Sizes the read buffer. A line of a mail may have any length.

    def __init__(self, sessions: Sessions) -> None:
        super().__init__(
            sessions.handler,
            data_size_limit=sessions.max_mail_bytes,
            enable_SMTPUTF8=True,
            hostname=socket.gethostname(),
            ident="Demaq",
            tls_context=sessions.tls,
            timeout=IDLE_SECONDS,
        )
        self._sessions = sessions
        self._held_bytes = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if connection := self._sessions.listener.connection_of(transport):
            connection.stop_idle_timer()  # The session has timeouts of its own, which end with a reply.
        self._sessions.open[self] = None
        self._sessions.make_room()

    def connection_lost(self, error: Exception | None) -> None:
        self._sessions.open.pop(self, None)
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        if self in self._sessions.open:
            self._sessions.open[self] = self._sessions.open.pop(self)
        super().data_received(data)

    def hang_up(self, reason: str) -> None:
        """Sends 421 and closes, without waiting for the peer to read, which it may never do."""
        self._sessions.open.pop(self, None)
        if isinstance(transport := self._original_transport or self.transport, asyncio.Transport):
            if not self._original_transport:  # Plain text has no place in a TLS stream.
                transport.write(f"421 {reason}; try again later\r\n".encode())
            transport.abort()

    def _timeout_cb(self) -> None:
        self.hang_up("the connection has timed out")

    @smtp.syntax("DATA")
    async def smtp_DATA(self, arg: str) -> None:
        """Replaces aiosmtpd's, which holds an object for each line, and knows nothing of other connections."""
        envelope = self.envelope
        if arg or not (envelope and envelope.rcpt_tos):
            await super().smtp_DATA(arg)  # It refuses.
            return
        self._reset_timeout(MAIL_SECONDS)
        await self.push("354 End data with <CR><LF>.<CR><LF>")
        try:
            content, size = await self._read_mail()
            self._reset_timeout(MAIL_SECONDS)
            if size > (limit := self._sessions.max_mail_bytes):
                reply = f"552 the mail has {size:,} bytes, but the limit is {limit:,}"
            elif content is None:
                reply = "452 too many mails are arriving at once; try again later"
            else:
                reply = await self._sessions.handler.take(envelope.mail_from or "", envelope.rcpt_tos, content)
        finally:
            self._hold(0)
            self.envelope = smtp.Envelope()
        self._reset_timeout()
        await self.push(reply)

    async def _read_mail(self) -> tuple[bytes | None, int]:
        """Gives the content, if there was room for it, and its size. It reads to the end in any case."""
        content: BytesIO | None = BytesIO()
        tail, size = b"\r\n", -len(b".\r\n")
        while tail != _END_OF_DATA:
            try:
                chunk = await self._reader.readuntil(b".\r\n")
            except asyncio.LimitOverrunError as overrun:
                chunk = await self._reader.readexactly(overrun.consumed)
            unstuffed = (tail[-2:] + chunk).replace(b"\r\n.", b"\r\n")[2:]
            tail, size = (tail + chunk[-5:])[-5:], size + len(chunk)
            if content is not None and size <= self._sessions.max_mail_bytes and self._hold(max(size, 0)):
                content.write(unstuffed)
            else:
                content = None
                self._hold(0)
        if content is None:
            return None, size
        content.truncate(content.tell() - len(b"\r\n"))
        return content.getvalue(), size

    def _hold(self, size: int) -> bool:
        """Makes this connection's share of the port's bytes `size`, if there is room."""
        if size - self._held_bytes > self._sessions.free_bytes:
            return False
        self._sessions.free_bytes -= size - self._held_bytes
        self._held_bytes = size
        return True
