import shutil

import pytest
from installing import BUILD, ROOT, SECOND_LOSS, VERSION, run, second_loss

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="this is not Debian")


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run(ROOT / "tools/package/deb.sh", BUILD, folder)
    [package] = folder.glob(f"reprise_{VERSION}_*.deb")
    return package


def related(deb, field):
    return {entry.split()[0] for entry in run("dpkg-deb", "--field", deb, field).split(",")}


def test_it_depends_on_what_the_library_links_and_only_recommends_llvm(deb):
    depends = related(deb, "Depends")
    for library in ("libc6", "libjansson", "libsqlite3", "libssl", "libwebsockets", "libxxhash"):
        assert any(package.startswith(library) for package in depends)
    assert not any("llvm" in package or "mpi" in package for package in depends)
    assert any(package.startswith("libllvm") for package in related(deb, "Recommends"))


def test_it_holds_a_whole_installation(deb, prefix, step, tmp_path):
    def files(folder):
        return {str(path.relative_to(folder)).removesuffix(".gz") for path in folder.rglob("*")}

    run("dpkg-deb", "--extract", deb, tmp_path)
    assert files(tmp_path / "usr") == files(prefix)
    assert files(tmp_path / "usr/include") == files(ROOT / "include")
    assert second_loss(tmp_path / "usr/bin/reprise", step) == SECOND_LOSS
