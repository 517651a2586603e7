import os
import stat
import subprocess
import sys
from random import Random

import pytest

from dqlang.errors import Error
from dqlang.files import cache
from dqlang.files.catalog import XmlCatalog
from dqlang.files.finder import FileFinder
from dqlang.runtime.variables import parsed
from dqlang.schematron import loading
from dqlang.schematron.compiling import rules
from tests.support.rule_sets import schema

PART = """<pattern xmlns="http://purl.oclc.org/dsdl/schematron">
    <rule context="r"><report id="{}" test="xs:token('a') eq 'a' and (1 + .) instance of xs:double"/></rule>
</pattern>"""


class Setting:
    """A rule set of two files with a cache of its own. `load` starts as a new process would."""

    def __init__(self, folder, monkeypatch):
        self.main, self.part = folder / "main.sch", folder / "part.sch"
        self.main.write_text(schema('<include href="part.sch"/>'))
        self.part.write_text(PART.format("one"))
        self.folder = folder / "cache/demaq" / loading.CACHE_NAME
        self.compilations = 0
        compile_schema = rules.compile_schema

        def counted(model):
            self.compilations += 1
            return compile_schema(model)

        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        monkeypatch.setattr(rules, "compile_schema", counted)
        monkeypatch.setattr(loading, "_in_memory", {})

    def load(self, finder=None):
        loading._in_memory.clear()
        [finding] = loading.load_rule_set(self.main, finder or FileFinder()).findings(parsed("<r>1</r>"), None, 0)
        return finding.id, self.compilations

    @property
    def entry(self):
        [entry] = self.folder.iterdir()
        return entry


@pytest.fixture
def setting(tmp_path, monkeypatch):
    return Setting(tmp_path, monkeypatch)


def test_a_second_start_does_not_compile_and_still_records_the_files(setting):
    assert setting.load() == setting.load(finder := FileFinder()) == ("one", 1)
    assert set(finder.files) == {setting.main, setting.part}
    assert [stat.S_IMODE(path.stat().st_mode) for path in (setting.folder, setting.entry)] == [0o700, 0o600]


def test_another_process_neither_reads_nor_compiles_the_rule_set(setting):
    setting.load()
    program = """if True:
        import pathlib, sys
        from dqlang.files.finder import FileFinder
        from dqlang.runtime.variables import parsed
        from dqlang.schematron.loading import load_rule_set
        [finding] = load_rule_set(pathlib.Path(sys.argv[1]), FileFinder()).findings(parsed("<r>1</r>"), None, 0)
        print(finding.id, "dqlang.schematron.reading" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program, setting.main], text=True) == "one False\n"


def test_one_process_keeps_a_rule_set_until_a_file_changes(setting):
    first = loading.load_rule_set(setting.main, FileFinder())
    assert loading.load_rule_set(setting.main, finder := FileFinder()) is first
    assert set(finder.files) == {setting.main, setting.part}
    setting.part.write_text(PART.format("two"))
    assert loading.load_rule_set(setting.main, FileFinder()) is not first


def test_a_change_of_an_included_file_counts_even_with_the_same_size_and_time(setting):
    setting.load()
    before = setting.part.stat()
    setting.part.write_text(PART.format("two"))
    os.utime(setting.part, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert setting.load() == setting.load() == ("two", 2)
    setting.part.unlink()
    with pytest.raises(Error, match=r"part\.sch"):
        setting.load()


def test_a_change_of_the_catalog_counts(setting, tmp_path):
    url = "https://rules.example/part.sch"
    setting.main.write_text(schema(f'<include href="{url}"/>'))
    (tmp_path / "other.sch").write_text(PART.format("two"))

    def finder(target):
        (file := tmp_path / "catalog.xml").write_text(
            f'<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog"><uri name="{url}" uri="{target}"/></catalog>'
        )
        return FileFinder(XmlCatalog([file]))

    assert setting.load(finder("part.sch")) == setting.load(second := finder("part.sch")) == ("one", 1)
    assert second.mapped == {url: setting.part}
    assert setting.load(third := finder("other.sch")) == ("two", 2)
    assert setting.part not in third.files


def test_a_change_of_demaq_counts(setting, monkeypatch):
    setting.load()
    monkeypatch.setattr(loading, "_code_digest", lambda: "another release")
    assert setting.load() == ("one", 2)


@pytest.mark.parametrize("kept", [0, 10, 500])
def test_a_damaged_entry_is_replaced(setting, kept):
    setting.load()
    setting.entry.write_bytes(setting.entry.read_bytes()[:kept] + Random(0).randbytes(kept))
    assert setting.load() == setting.load() == ("one", 2)


def test_an_entry_that_cannot_be_loaded_is_replaced(setting):
    setting.load()
    cache.PrivateCache(loading.CACHE_NAME).put(setting.entry.name, b"no pickle")
    assert setting.load() == setting.load() == ("one", 2)


@pytest.mark.parametrize(("what", "mode"), [("folder", 0o770), ("folder", 0o1777), ("entry", 0o606)])
def test_what_others_can_write_is_not_loaded(setting, what, mode):
    setting.load()
    getattr(setting, what).chmod(mode)
    assert setting.load() == ("one", 2)


def test_what_another_user_owns_is_not_loaded(setting, monkeypatch):
    setting.load()
    monkeypatch.setattr(os, "geteuid", lambda: setting.entry.stat().st_uid + 1)
    assert setting.load() == ("one", 2)


def test_a_cache_that_cannot_be_written_does_no_harm(setting, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(setting.main))
    assert [setting.load(), setting.load()] == [("one", 1), ("one", 2)]


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 300), ("MAX_ENTRIES", 2)])
def test_the_entries_that_were_used_least_recently_go(setting, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    entries = cache.PrivateCache(loading.CACHE_NAME)
    for seconds, key in enumerate("ab"):
        entries.put(key, bytes(100))
        os.utime(setting.folder / key, (seconds, seconds))
    assert entries.get("a") == bytes(100)
    entries.put("c", bytes(100))
    assert sorted(os.listdir(setting.folder)) == ["a", "c"]
