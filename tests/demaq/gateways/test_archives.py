import gzip
import random
import stat
import tracemalloc
import zipfile
from contextlib import suppress

import pytest

from demaq.gateways.content.archives import Budget, is_archive, unpack
from dqlang.errors import InvalidMessage
from tests.demaq.gateways.packing import zipped


def contents(data, name="a.zip", budget=None):
    return [(each.path, each.refusal.code if each.refusal else each.data) for each in unpack(name, data, 1000, budget)]


def refusal(data, name="a.zip", budget=None):
    with pytest.raises(InvalidMessage) as raised:
        contents(data, name, budget)
    return f"{raised.value.code} {raised.value.description}"


def test_members_come_in_the_order_of_their_paths_with_inner_archives_in_place():
    inner = zipped({"y.xml.gz": gzip.compress(b"y"), "x.xml": "x"})
    outer = zipped([("c.xml", "1"), ("b/in.ZIP", inner), ("b/", ""), ("c.xml", "2"), ("a.xml", "")])
    expected = [("a.xml", b""), ("b/in.ZIP/x.xml", b"x"), ("b/in.ZIP/y.xml", b"y"), ("c.xml", b"1"), ("c.xml", b"2")]
    assert contents(outer) == expected
    assert contents(gzip.compress(b"1") + gzip.compress(b"2"), "../a.xml.GZ") == [("a.xml", b"12")]


@pytest.mark.parametrize(
    ("name", "path"),
    [("../../a", "a"), ("/etc/a", "etc/a"), ("C:\\b\\..\\a", "b/a"), ("..", "unnamed"), ("a\r\n", "a\ufffd\ufffd")],
)
def test_a_member_cannot_name_a_path(name, path):
    [member] = unpack("a.zip", zipped({name: "x"}), 10)
    assert (member.path, member.name) == (path, path.split("/")[-1])


@pytest.mark.parametrize("name", ["Mü".encode("cp437"), "Mü".encode(), "Mu\u0308".encode()])
def test_names_of_older_programs_are_decoded(name):
    assert contents(zipped({"#" * len(name): "x"}).replace(b"#" * len(name), name)) == [("Mü", b"x")]


def test_metadata_is_left_out_and_links_and_large_members_are_refused_alone():
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    members = {"__MACOSX/._a": "", "b/.DS_Store": "", ".a": "a", link: "elsewhere", "m": " " * 1001, "n": "n"}
    assert contents(zipped(members)) == [(".a", b"a"), ("link", "DQGW0025"), ("m", "DQMS0002"), ("n", b"n")]


def test_documents_are_no_archives():
    sheet = zipped({"[Content_Types].xml": "<a/>"})
    assert contents(zipped({"a.xlsx": sheet[:-5], "b": sheet})) == [("a.xlsx", sheet[:-5]), ("b", sheet)]
    assert is_archive("a.dat", zipped({"a": ""}))
    assert not is_archive("a.xml", b"<a/>")


def test_limits_hold_for_depth_and_for_all_archives_of_a_budget():
    nested = zipped({"b.zip": zipped({"c.zip": zipped({"d": "d"})})})
    assert contents(nested) == [("b.zip/c.zip/d", b"d")]
    assert "DQGW0026 the archive holds archives that are nested more than 3 deep" in refusal(zipped({"a.zip": nested}))
    for budget, problem in ((Budget(max_bytes=1500), "1,500 bytes"), (Budget(max_entries=1), "1 members")):
        assert contents(zipped({"a": " " * 900}), budget=budget)
        assert problem in refusal(gzip.compress(b" " * 900), "a.gz", budget)


def test_a_bomb_is_not_inflated_whatever_size_it_declares():
    size = 20_000_000
    lying = zipped({"a": bytes(size)}).replace(size.to_bytes(4, "little"), (10).to_bytes(4, "little"))
    compressed = gzip.compress(bytes(size), 1)
    tracemalloc.start()
    try:
        assert "damaged" in refusal(lying)
        assert contents(compressed, "a.gz") == [("a", "DQMS0002")]
        assert tracemalloc.get_traced_memory()[1] < size / 10
    finally:
        tracemalloc.stop()


def test_encryption_and_other_methods_are_named():
    data = bytearray(zipped({"a": "a"}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    assert refusal(bytes(data)) == "DQGW0025 the archive's member a is encrypted"
    assert "only deflate" in refusal(zipped({"a": "a"}, zipfile.ZIP_BZIP2))


def test_an_archive_that_is_cut_short_or_damaged_gives_nothing_but_a_refusal():
    stored = zipped({"a.zip": zipped({"é": "a" * 50}), "b": "b"}, zipfile.ZIP_STORED)
    chance = random.Random(1)
    for whole in (stored, zipped({"é": "a" * 50}), gzip.compress(b"a" * 50)):
        for length in range(len(whole)):
            assert refusal(whole[:length]).startswith("DQGW0025")
        for _ in range(1000):
            damaged = bytearray(whole)
            damaged[chance.randrange(len(whole))] = chance.randrange(256)
            with suppress(InvalidMessage):
                contents(bytes(damaged))
