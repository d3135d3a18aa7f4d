import bz2
import gzip
import lzma
import os
import zipfile

import pytest

from calibrant.errors import DataError, OutputError
from calibrant.files import check_output, write_text
from calibrant.text_files import open_text


def read(path, **options):
    with open_text(path, **options) as file:
        return file.read()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["café,€5\ncrème “quote”\n", "a,b\n1,2\n", "é"])
def test_usual_encodings_read_alike(tmp_path, encoding, text):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read(tmp_path / "a") == text


@pytest.mark.parametrize("text", ["a\x91z", "😀😀!!??@@##", "猫,狗\n" * 600_000])
def test_valid_utf8_is_never_taken_for_cp1252(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode())
    assert read(tmp_path / "a") == text


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.csv.bz2"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_packing_is_known_by_the_content(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(b"BZh,b\n1,2\n"))
    assert read(tmp_path / name) == "BZh,b\n1,2\n"


def test_other_encodings_can_be_named(tmp_path):
    (tmp_path / "a").write_bytes("кот".encode("cp1251"))
    assert read(tmp_path / "a", encoding="cp1251") == "кот"


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.txt", None, "no such file"),
        ("a.txt", b"", "empty"),
        ("a.gz", gzip.compress(b"some text " * 50)[:-12], "cut short"),
        ("a.txt", b"\x81\x8d\x8f\x90", "--encoding"),
    ],
)
def test_unreadable_files_are_named_with_the_reason(tmp_path, name, content, reason):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*{reason}"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("fault", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), OutputError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, fault, seen):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(seen), write_text(path) as file:
        file.write("half")
        raise fault
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_unusable_outputs_are_refused(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("a")
    (tmp_path / "link.csv").symlink_to(source)
    cases = {".": "folder", "absent/out": "no folder", "in.csv": "inputs", "link.csv": "inputs"}
    for name, reason in cases.items():
        with pytest.raises(OutputError, match=reason):
            check_output(tmp_path / name, [source])


PLAIN = "an ordinary line,of plain text\n" * 150_000


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8", '{"a": "' + "é猫" * 1_000_000 + '"}'),
        ("utf-16-be", PLAIN + "é\n"),
        ("utf-8", '<meta charset="windows-1252">\ncafé\n'),
        ("cp1252", PLAIN + "a café in Zürich\n"),
        ("utf-8", PLAIN[:900] + "a stray \0 and \x1b[1m\n" + PLAIN[:900]),
    ],
    ids=["one line", "no byte-order mark", "declared", "late", "control characters"],
)
def test_size_and_content_do_not_mislead(tmp_path, encoding, text):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read(tmp_path / "a") == text


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode() + "где мой заказ\n".encode("cp1251"),
        "我的订单在哪里,物流\n".encode("gbk") * 3,
        "注文はどこですか,配送\n".encode("shift_jis") * 3,
        "déjà vu\n".encode() * 9 + "Zürich\n".encode("cp1252"),
        (PLAIN[:30_000] + "nie mogę się zalogować, błąd").replace("\n", " ").encode("cp1250"),
    ],
    ids=["cp1251", "gbk", "shift_jis", "mixed", "one long line"],
)
def test_other_encodings_are_never_garbled(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(DataError, match="--encoding"):
        read(tmp_path / "a")


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and file modes")
def test_pipes_and_archives_are_refused_as_such(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive:
        archive.writestr("a.csv", "a,b\n1,2\n")
    for name, reason in {"pipe": "this is a pipe", "zip": "application/zip.*unpack"}.items():
        with pytest.raises(DataError, match=reason):
            read(tmp_path / name)


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and file modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_under_any_name(tmp_path, mode):
    (path := tmp_path / ("n" * 255)).touch()
    path.chmod(mode)
    with write_text(path) as file:
        file.write("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)
    with pytest.raises(OutputError, match="too long"):
        check_output(tmp_path / ("n" * 256))
