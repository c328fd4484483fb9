"""`trefoil check` says whether a file is sound, and where it is not."""

import base64
import random


def test_check_passes_a_sound_file_and_names_the_object_with_a_flipped_bit(trefoil, tmp_path):
    path = tmp_path / "db"
    # Noise keeps the blocks from being compressed, so the text can be found in the file.
    noise = [base64.b64encode(random.Random(number).randbytes(750)).decode() for number in range(100)]
    documents = "".join(f'{{"_id": {number}, "text": "number {number}.{noise[number]}"}}\n' for number in range(100))
    trefoil("import", path, "-", "--collection", "shop.orders", stdin=documents)
    assert "ok: no fault in 10" in trefoil("check", path).stdout

    path.write_bytes(path.read_bytes().replace(b"number 50.", b"number 51."))
    result = trefoil("check", path, check=False)
    assert result.returncode == 1
    assert "collection shop.orders: " in result.stdout
    assert "checksum" in result.stdout
    assert "1 fault in" in result.stderr


def test_check_creates_no_file(trefoil, tmp_path):
    assert trefoil("check", tmp_path / "missing", check=False).returncode == 1
    assert list(tmp_path.iterdir()) == []
