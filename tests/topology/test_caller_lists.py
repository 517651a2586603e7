"""The lines of a list of callers, as people write and save them."""

import base64

import argon2
import pytest

from topology.interfaces.callers.hashes import hash_chosen, new_secret, random_tag
from topology.interfaces.callers.lists import CallerList, addition, caller_line, is_caller_list
from topology.interfaces.callers.subjects import parse_subject, spelled, subject_of

SECRET, HASH = new_secret()
ACME = subject_of([[("countryName", "DE")], [("organizationName", "Müller, Söhne + Co")], [("commonName", "acme")]])


def names(text, encoding="utf-8"):
    callers = CallerList(text.encode(encoding))
    assert callers.problem is None
    return [line.name for lines in callers.secrets.values() for line in lines], callers.subjects


@pytest.mark.parametrize(
    "line",
    [
        *(f"acme{separator}{HASH}" for separator in (" ", "\t", ":", ": ", ",", ";", "=", " = ")),
        f'"acme","{HASH}",',
        f"  acme '{HASH}'  #since May",
        f"# partners\n\nname,hash\n;;\nacme {HASH}\n#gone {HASH}\n",
    ],
)
def test_a_line_with_a_hash(line):
    assert names(line) == (["acme"], {})
    assert is_caller_list(line)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_the_way_a_list_is_saved_changes_nothing(encoding, end):
    lines = [caller_line("Zoë Ltd", HASH), f"007 {HASH}", 'cn CN=acme,O="Müller, Söhne + Co",C=DE', ""]
    assert names(end.join(lines), encoding) == (["Zoë Ltd", "007"], {ACME: "cn"})


@pytest.mark.parametrize(
    "subject",
    [
        r"CN=acme,O=Müller\, Söhne \+ Co,C=DE",
        r"subject=CN=acme,O=M\C3\BCller\, S\C3\B6hne \+ Co,C=DE",
        r'subject=C = DE, O = "M\C3\BCller, S\C3\B6hne + Co", CN = acme',
        r"subject= /C=DE/O=M\xC3\xBCller, S\xC3\xB6hne \+ Co/CN=acme",
        "CN=acme,O=Mu\u0308ller\\, Söhne \\+ Co,C=DE;;",
        "/C=DE/O=Müller, Söhne + Co/CN=acme # until May",
        '"CN=acme, O=""Müller, Söhne + Co"", C=DE",',
        r"commonName=ACME; 2.5.4.10=müller\,  söhne \+ co; OID.2.5.4.6=#13024445",
    ],
)
def test_the_spellings_of_a_subject(subject):
    assert names(f"acme {subject}") == ([], {ACME: "acme"})
    assert is_caller_list(f"acme {subject}")


def test_subjects_that_only_look_alike_differ():
    spellings = [
        "CN=a,O=b",
        r"CN=a\,O=b",
        "CN=a+O=b",
        "CN=a",
        "CN=b,O=a",
        "CN=a,DC=x,DC=y",
        "CN=a,DC=y,DC=x",
        "CN=a #1",
    ]
    assert len(names("\n".join(f"n{number} {text}" for number, text in enumerate(spellings)))[1]) == len(spellings)
    assert parse_subject("CN=a+UID=1,O=b") == parse_subject("/O=b/UID=1+CN=a")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("acme hunter2", "neither an Argon2 hash nor a subject"),
        ("acme hunter2==", "neither an Argon2 hash nor a subject"),
        ("acme $2y$05$hunter2", "neither an Argon2 hash nor a subject"),
        (f"acme hunter2 {HASH}", "in double quotes"),
        ("hunter2", "needs a name"),
        (HASH, "needs a name"),
        ("CN=hunter2", "needs a name"),
        ("CN=hunter2,O=b", "needs a name"),
        ("CN=hunter2, O=b", "needs a name"),
        (f'"a:b" {HASH}', "needs a name of"),
        (f"acme {HASH[:-3]}", "cut short"),
        (f"acme {HASH} other {HASH}", "a line of its own"),
        (f"acme {HASH.replace('m=19456', 'm=4000000')}", "cost"),
        ("acme CN=hunter2, Inc.", "no distinguished name"),
        ("acme CN=first", "another caller"),
        (f"Zo\udceb {HASH}", "UTF-8"),
    ],
)
def test_a_bad_line_is_named_and_not_quoted(line, words):
    callers = CallerList(f"first CN=first\n{line}\n".encode(errors="surrogateescape"))
    assert callers.problem.startswith("line 2 ") and words in callers.problem
    assert "hunter2" not in callers.problem
    assert (callers.secrets, list(callers.subjects.values())) == ({}, ["first"])


@pytest.mark.parametrize("name", ["callers.txt", "/run/secrets/our callers", "../a,b=c.csv"])
def test_the_name_of_a_file_is_no_list(name):
    assert not is_caller_list(name)


def test_hashes_are_standard_and_the_salt_of_a_chosen_secret_tells_nothing():
    first, second = hash_chosen(b"chosen"), hash_chosen(b"chosen")
    salts = [base64.b64decode(hash.split("$")[4] + "==") for hash in (first, second)]
    assert [len(salt) for salt in salts] == [16, 16] and salts[0][:6] != salts[1][:6]
    assert argon2.PasswordHasher().verify(first, "chosen") and argon2.PasswordHasher().verify(HASH, SECRET)


def test_a_stored_hash_is_still_found_by_its_secret():
    """Users keep these lines, so the tags must never change."""
    assert random_tag(b"hunter2").hex() == "64656d6171521fe4b66d47a360fc"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["# no end", "\ufeff# a\r\n", "# a\r\n# b", "# a\n"])
def test_a_line_is_added_as_the_list_was_saved(text, encoding):
    content = text.encode(encoding)
    callers = CallerList(content + addition(content, f"zoë {HASH}"))
    assert (callers.problem, [line.name for (line,) in callers.secrets.values()]) == (None, ["zoë"])


def test_the_whole_output_of_the_command_is_no_list():
    assert CallerList(f"{SECRET}\nacme {HASH}".encode()).problem.startswith("line 1 seems to be a secret")


def test_a_subject_is_spelled_as_the_list_takes_it():
    groups = [[("organizationName", 'A+B, "C" \\ D;')], [("commonName", "#0c0141"), ("1.2.3", "ü = 1")]]
    assert parse_subject(spelled(groups)) == subject_of(groups)
