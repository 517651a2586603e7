"""The connection to the mail server of an outgoing `smtp` queue: TLS, the login, and the meaning of its failures."""

import socket
import ssl

import aiosmtplib

from demaq.gateways.core.sink import ATTEMPT_SECONDS, Rejected, RetriableError
from demaq.gateways.network.errors import explain
from topology.interfaces.option_types import is_loopback
from topology.interfaces.options.mail import SmtpOutOptions

IMPLICIT_TLS_PORT = 465
_CERTIFICATE_ADVICE = "give the server's certificate or its issuer's as `ca`, and a name that it holds as `host`"


class Relay:
    """A relay is the mail server to which a queue hands its mails, each over a connection of its own."""

    def __init__(self, options: SmtpOutOptions, verifying: ssl.SSLContext) -> None:
        """`verifying` trusts the queue's certificate authorities."""
        self._options = options
        is_local = options.tls == "auto" and is_loopback(options.host)
        self._context = _accepting_any_certificate() if is_local else verifying
        self._needs_tls = options.tls == "required" or (options.tls == "auto" and bool(options.user) and not is_local)

    async def send(self, sender: str, recipients: list[str], mail: bytes) -> dict[str, tuple[int, str]]:
        """Gives the server's reply for each recipient that it refuses. Raises `Rejected` or `RetriableError`."""
        options = self._options
        extensions = [] if mail.isascii() and "".join(recipients).isascii() else ["SMTPUTF8"]
        try:
            async with self._client() as client:
                if options.tls != "off" and not client.use_tls:
                    await self._start_tls(client)
                if options.user:
                    await client.login(options.user, options.password)
                refused, _ = await client.sendmail(sender, recipients, mail, mail_options=extensions)
        except aiosmtplib.SMTPRecipientsRefused as error:
            return {refusal.recipient: (refusal.code, refusal.message) for refusal in error.recipients}
        except aiosmtplib.SMTPResponseException as error:
            raise _refusal(error) from None
        except OSError as error:
            raise _broken_connection(error) from None
        except (aiosmtplib.SMTPException, ValueError) as error:
            raise Rejected(f"the mail cannot be sent: {error}") from None
        return {address: (reply.code, reply.message) for address, reply in refused.items()}

    def _client(self) -> aiosmtplib.SMTP:
        options = self._options
        return aiosmtplib.SMTP(
            hostname=options.host,
            port=options.port,
            local_hostname=socket.gethostname(),
            timeout=ATTEMPT_SECONDS,
            use_tls=options.port == IMPLICIT_TLS_PORT and options.tls != "off",
            start_tls=False,
            tls_context=self._context,
        )

    async def _start_tls(self, client: aiosmtplib.SMTP) -> None:
        try:
            await client.ehlo()
        except aiosmtplib.SMTPHeloError as error:
            if error.code < 500:  # The server knows EHLO, and may offer TLS when it is less busy.
                raise
            await client.helo()
        if client.supports_extension("starttls"):
            await client.starttls()
        elif self._needs_tls:
            need = '`tls "required"`' if self._options.tls == "required" else "a password for another machine"
            advice = 'use a port with TLS, such as 587 or 465, or say `tls "off"` if the network can be trusted'
            raise Rejected(f"the mail server offers no STARTTLS, but {need} needs TLS; {advice}")


def _accepting_any_certificate() -> ssl.SSLContext:
    """A local relay often has a self-signed certificate for the machine's name, and loopback has no eavesdropper."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _refusal(error: aiosmtplib.SMTPResponseException) -> RetriableError | Rejected:
    is_login = isinstance(error, aiosmtplib.SMTPAuthenticationError)  # Its text may quote the password.
    reason = f"the mail server answered {error.code} {'to the login' if is_login else error.message}"
    return Rejected(reason) if error.code >= 500 else RetriableError(reason, is_outage=error.code == 421)


def _broken_connection(error: OSError) -> RetriableError:
    if isinstance(error.__cause__ or error, ssl.SSLCertVerificationError):
        return RetriableError(f"{explain(error)}; {_CERTIFICATE_ADVICE}", is_outage=True)
    return RetriableError(explain(error), is_outage=isinstance(error, aiosmtplib.SMTPConnectError))
