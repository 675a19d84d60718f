"""The `file` verifier."""

import pytest

from tests.support.target_systems import observe_once

ABC_SHA256 = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD"  # The example in FIPS 180-2.


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    (directory / "root/sent").mkdir(parents=True)
    for name in ("outside", "root/unsent", "root/sent/letter"):
        (directory / name).write_text("abc")
    (directory / "root/sent/link").symlink_to(directory / "outside")
    (directory / "root/sent/long").write_text("-" * (2**20 - 3) + "needle")
    return directory


@pytest.mark.parametrize(
    ("name", "overrides", "match_count"),
    [
        ("letter", {}, 1),
        ("other", {}, 0),
        ("letter/inner", {}, 0),
        ("letter", {"contains": "{text}"}, 1),
        ("letter", {"contains": "abd"}, 0),
        ("letter", {"contains": "{empty}"}, None),
        ("long", {"contains": "needle"}, 1),
        ("letter", {"sha256": ABC_SHA256}, 1),
        ("long", {"sha256": ABC_SHA256}, 0),
        ("letter", {"sha256": "abc"}, None),
        ("letter", {"root": "unmounted"}, None),
        *((name, {}, None) for name in ("../unsent", "../../outside", "link", ".", "", "a\0b")),
    ],
)
def test_file_verifier_matches_only_files_inside_root(directory, name, overrides, match_count):
    arguments = {"name": name, "text": "bc", "empty": ""}
    settings = {"type": "file", "root": "root", "path": "sent/{name}"} | overrides
    assert observe_once(directory, arguments, **settings).match_count == match_count


def test_file_verifier_with_absolute_path_outside_root_is_unavailable(directory):
    for name, match_count in (("root/unsent", 1), ("outside", None)):
        assert (
            observe_once(
                directory, {"file": str(directory / name)}, type="file", root="root", path="{file}"
            ).match_count
            == match_count
        )
