import hashlib
import io
import tarfile

import pytest

import vx


def serve(server, *names):
    address, folder = server
    with tarfile.open(folder / "set.tgz", "w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = 4
            archive.addfile(member, io.BytesIO(b"data"))
    return f"{address}/set.tgz", hashlib.sha256((folder / "set.tgz").read_bytes()).hexdigest()


def test_an_archive_is_fetched_once(server):
    address, checksum = serve(server, "set/a.txt")
    assert (vx.download(address, checksum, "set") / "a.txt").read_text() == "data"
    (server[1] / "set.tgz").unlink()
    assert vx.download(address, checksum, "set") == vx.data_dir() / "set"


@pytest.mark.parametrize("fault", ["missing", "cut short", "escapes"])
def test_a_failure_says_what_to_do_and_leaves_nothing(server, fault, tmp_path):
    address, checksum = serve(server, "set/a.txt", *["../../outside.txt"] * (fault == "escapes"))
    archive = server[1] / "set.tgz"
    if fault == "missing":
        archive.unlink()
    elif fault == "cut short":
        archive.write_bytes(archive.read_bytes()[:50])
    with pytest.raises(vx.UserError) as error:
        vx.download(address, checksum, "set")
    assert all(part in str(error.value) for part in (address, str(vx.data_dir()), "vx run quickstart"))
    assert not list(tmp_path.rglob("*.txt"))
    assert vx.download(*serve(server, "set/a.txt"), "set").is_dir()
