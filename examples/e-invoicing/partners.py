"""Stands in for the ERP and the mail relay, and appends what they get to `erp.log` and `mail.log`.

Usage: python partners.py ERP-PORT MAIL-PORT
"""

import secrets
import sys
from email import message_from_bytes, policy

from aiohttp import web
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session

TOKEN = secrets.token_hex()


def note(file: str, text: str) -> None:
    with open(file, "a", encoding="utf-8") as log:
        print(text, file=log)


async def give_token(_: web.Request) -> web.Response:
    """Takes any client and any secret."""
    return web.json_response({"access_token": TOKEN, "token_type": "Bearer", "expires_in": 60})


async def take_posting(request: web.Request) -> web.Response:
    if request.headers.get("Authorization") != f"Bearer {TOKEN}":
        raise web.HTTPUnauthorized()
    note("erp.log", f"POST {request.path} {await request.text()}")
    return web.json_response({"document": request.headers["Idempotency-Key"]}, status=201)


class Relay:
    """Notes the recipient, the subject and the plain text of each mail."""

    async def handle_DATA(self, _: SMTP, __: Session, envelope: Envelope) -> str:
        mail = message_from_bytes(envelope.original_content, policy=policy.default)
        text = "\n".join(mail.get_body(["plain"]).get_content().splitlines())
        note("mail.log", f"To: {mail['To']}\nSubject: {mail['Subject']}\n\n{text}\n")
        return "250 OK"


if __name__ == "__main__":
    erp_port, mail_port = map(int, sys.argv[1:])
    Controller(Relay(), "127.0.0.1", mail_port, ready_timeout=60).start()
    erp = web.Application()
    erp.add_routes([web.post("/token", give_token), web.post("/{kind:invoices|credits}", take_posting)])
    web.run_app(erp, host="127.0.0.1", port=erp_port, print=lambda _: print("ready", flush=True))
