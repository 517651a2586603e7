"""The application `desk.dq`, its callers, and their credentials."""

import base64
import shutil
from functools import cache
from pathlib import Path

from topology.interfaces.callers.hashes import hash_chosen, new_secret

BOBS_SECRET = "grüß: dich"


@cache
def anns_secret():
    """The secret and its hash."""
    return new_secret()


@cache
def lines():
    return {"ann": f"ann {anns_secret()[1]}\n", "bob": f"bob {hash_chosen(BOBS_SECRET.encode())}\n"}


def desk_in(folder):
    folder.mkdir(exist_ok=True)
    (folder / "callers.txt").write_text("".join(lines().values()))
    return Path(shutil.copyfile(Path(__file__).with_name("desk.dq"), folder / "desk.dq"))


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def basic(name, secret, encoding="utf-8"):
    return {"Authorization": f"Basic {base64.b64encode(f'{name}:{secret}'.encode(encoding)).decode()}"}


def as_ann():
    return bearer(anns_secret()[0])


def as_bob():
    return basic("bob", BOBS_SECRET)


def greeted(running, headers):
    """The caller's name as a rule sees it, or else the status."""
    response = running.post("/queues/asks", "<ask/>", headers)
    return response.root.get("to") if response.status == 200 else response.status
