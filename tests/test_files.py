import gzip

import pytest

from calibrant.errors import DataError, OutputError
from calibrant.files import check_output, open_text, write_text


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


def test_other_encodings_can_be_named(tmp_path):
    (tmp_path / "a").write_bytes("кот".encode("cp1251"))
    assert read(tmp_path / "a", encoding="cp1251") == "кот"


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.txt", None, "no such file"),
        ("a.txt", b"", "empty"),
        ("a.gz", gzip.compress(b"some text " * 50)[:-12], "cut short"),
        ("a.gz", b"plain text", "gzip"),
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
