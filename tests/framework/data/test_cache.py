import json
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from PIL import Image

import vx
from helpers import cli, picture, same_weights, tiny_recipe, weights_of, write_photos
from vx.data import decode, hashes, store
from vx.data.pixels import PixelCache
from vx.inference.torch_runtime import TorchRuntime


def pixels(root, size=16):
    samples = vx.read_folder(Path(root).absolute()).train
    return vx.Images.of(PixelCache(samples, size), samples).read()


@pytest.fixture(autouse=True)
def trust_new_files(monkeypatch):
    monkeypatch.setattr(hashes, "SETTLED_SECONDS", 0)


def test_an_unchanged_dataset_is_neither_hashed_nor_decoded_again(photos, monkeypatch):
    first = pixels(photos)
    monkeypatch.setattr(hashes, "hash_file", None)
    monkeypatch.setattr(decode.Decoder, "__call__", None)
    assert torch.equal(first, pixels(photos))


def test_a_file_replaced_with_the_same_size_and_time_is_read_again():
    path = write_photos("data", 2) / "blue/0.bmp"
    Image.new("RGB", (8, 8), "white").save(path)
    status = path.stat()
    assert pixels("data")[0].min() == 255
    Image.new("RGB", (8, 8), "black").save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert pixels("data")[0].max() == 0 and pixels("data", 24).shape[1] == 24


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[: len(b) // 2],
        lambda b: b"",
        lambda b: b[:-40] + bytes(x ^ 1 for x in b[-40:]),
        lambda b: b"[1]",
    ],
)
def test_a_damaged_cache_is_rebuilt(photos, damage):
    first = vx.run(tiny_recipe(photos, "linear_probe"))
    files = [path for path in Path(".cache").rglob("*") if path.is_file()]
    assert {path.parts[1] for path in files} == {"pixels", "embeddings", "hashes", "copies", "outputs"}
    for path in files:
        path.write_bytes(damage(path.read_bytes()))
    assert same_weights(weights_of(first), weights_of(vx.run(tiny_recipe(photos, "linear_probe"))))


def test_several_at_once_share_a_cache(photos):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(pixels, [photos] * 4))
    assert all(torch.equal(result, pixels(photos)) for result in results)


def test_the_budget_evicts_the_oldest_and_clear_keeps_what_isnt_cached(photos, monkeypatch):
    monkeypatch.setenv("VX_CACHE_GB", "0.001")
    shards = []
    for size in (16, 17, 18, 19):
        pixels(photos, size)
        shards += set(Path(".cache").rglob("*.rows")) - set(shards)
    assert set(Path(".cache").rglob("*.rows")) == set(shards[2:])
    vx.run(tiny_recipe(photos, "linear_probe"))
    assert json.loads(cli("cache", "--json").out)["bytes"]["pixels"] > 0
    theirs = [Path(".cache", name) for name in ("embeddings/v2-final/index.json", "pixels/v1-16/my.rows")]
    for path in theirs:
        path.parent.mkdir()
        path.write_text("{}")
    assert "Freed" in cli("cache", "clear").err
    left = {path for path in Path(".cache").rglob("*") if path.is_file() and path.parts[1] != "outputs"}
    assert left == set(theirs)


def test_a_file_that_is_swapped_while_it_is_read_is_never_cached_under_the_wrong_hash(monkeypatch):
    path = write_photos("data", 3) / "blue/0.png"
    true, original, hash_images = pixels("data", 20), path.read_bytes(), hashes.hash_images
    cli("cache", "clear")

    def swapping(samples):
        found = hash_images(samples)
        picture(1, 77).save(path)
        return found

    with monkeypatch.context() as patch:
        patch.setattr("vx.data.pixels.hash_images", swapping)
        unreadable = PixelCache(vx.read_folder(Path("data").absolute()).train, 20).unreadable
    assert ["has changed" in why for why in unreadable.values()] == [True]
    path.write_bytes(original)
    assert torch.equal(pixels("data", 20), true)


def test_embeddings_are_shared_by_content_and_never_stale(photos, trained, encoder, monkeypatch):
    first = vx.embed(trained, photos).features
    assert (vx.embed(encoder, photos).features != first).any()
    counted, call = [], TorchRuntime.__call__
    monkeypatch.setattr(
        TorchRuntime, "__call__", lambda self, given: counted.append(len(given)) or call(self, given)
    )
    assert (vx.embed(trained, write_photos("copy", 20)).features == first).all()
    assert counted == [1]  # Only the fixed picture that names the cache.


def test_nothing_is_written_in_a_dataset(photos):
    before = {path: path.stat().st_mtime_ns for path in [photos, *photos.rglob("*")]}
    vx.run(tiny_recipe(photos))
    vx.audit(photos)
    assert before == {path: path.stat().st_mtime_ns for path in [photos, *photos.rglob("*")]}


def test_a_dataset_over_the_budget_streams_with_the_same_results(monkeypatch):
    folder = write_photos("data", 10)
    picture(0, 99, (900, 700)).save(folder / "blue/large.jpg")
    (folder / "red/broken.png").write_text("no image")
    recipe = tiny_recipe(folder, "simclr", "supervised", "linear_probe", device="cpu")
    cached = vx.run(recipe)
    cli("cache", "clear")
    monkeypatch.setenv("VX_CACHE_GB", "0.0001")
    streamed = vx.run(recipe)
    assert 0 < len(multiprocessing.active_children()) <= os.cpu_count()  # One pool for all readers.
    assert same_weights(weights_of(streamed), weights_of(cached))
    assert streamed.result["test"] == cached.result["test"] and streamed.result["images"]["left_out"] == 1
    assert json.loads(cli("cache", "--json").out)["bytes"]["pixels"] < 100_000


def test_a_file_that_changes_while_streaming_is_named(monkeypatch):
    monkeypatch.setenv("VX_CACHE_GB", "0")
    samples = vx.read_folder(write_photos("data", 2).absolute()).train
    streamed = vx.Images.of(PixelCache(samples, 16), samples)
    picture(0, 9).save("data/blue/1.png")
    with pytest.raises(vx.UserError, match=r"1\.png again: it has changed"):
        streamed.read()


def test_rows_read_the_same_after_their_pages_are_released(photos, monkeypatch):
    first = pixels(photos)
    monkeypatch.setattr(store, "RESIDENT_BYTES", 10_000)
    assert torch.equal(pixels(photos), first)
