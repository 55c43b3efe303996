import shutil

import pytest

from installing import ROOT, UV, run


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A repository of the working tree as it stands."""
    folder = tmp_path_factory.mktemp("checkout")
    listing = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "Snapshot")):
        run("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def wheels(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--all-packages", "--out-dir", folder, cwd=checkout)
    return folder
