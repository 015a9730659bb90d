"""Weights by name, from a hub on loopback. huggingface_hub is the oracle for the cache."""

import contextlib
import io
import json
import os
import pty
import resource
import shutil
import signal
import ssl
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import numpy as np
import pytest
import torch
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import WeakFileLock
from mock_hub import MockHub, Server, etag_of
from runs import latest, wait_until
from safetensors.numpy import load_file, save

CPU = ("--device", "cpu", "--precision", "fp32", "--threads", 1)
REPOSITORY, NAME = "acme/stripes", "hf:acme/stripes"
CONFIG, PROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
TOKEN = "hf_aTokenThatIsMadeUpForTheseTests"


@pytest.fixture(scope="module")
def files(trunk):
    """A repository, and the same with newer weights."""
    tensors = load_file(trunk)
    first = {CONFIG: b'{"model_type": "resnet"}', PROCESSOR: b"{}", WEIGHTS: save(tensors), "README.md": b"Unwanted"}
    return first, first | {WEIGHTS: save(tensors | {"conv1.weight": -tensors["conv1.weight"]})}


@pytest.fixture
def plain_environment(tacit, monkeypatch):
    """Nothing of this machine's own settings, and a home in the test's folder."""
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_", "XDG_CACHE")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tacit.folder / "hf"))


@pytest.fixture
def hub(plain_environment, monkeypatch, tacit, files, stripes):
    shutil.copytree(stripes / "val/flat", tacit.folder / "images")
    with contextlib.closing(MockHub()) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        hub.first = hub.publish(REPOSITORY, files[0])
        hub.cache = tacit.folder / "hf/hub"
        hub.folder = hub.cache / "models--acme--stripes"
        yield hub


def embedding(name=NAME, out="z.npy"):
    return ("embed", "--load", name, "--data", "images", "--image-size", 16, "--out", out, *CPU)


def features(tacit, name=NAME, out="z.npy", **options):
    tacit.run(*embedding(name, out), **options)
    return np.load(tacit.folder / out).tolist()


def local_features(tacit, repository, folder="local"):
    (tacit.folder / folder).mkdir(exist_ok=True)
    for name, data in repository.items():
        (tacit.folder / folder / name).write_bytes(data)
    return features(tacit, folder)


def failure(tacit, **options):
    """The one line after the one that announces a download."""
    announcement, message = tacit.run(*embedding(), status=2, **options).stderr.splitlines()
    assert announcement.startswith("downloading")
    return message


def contents(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if not path.is_dir()
    }


def oracle_fetch(hub, name, **options):
    options = {"cache_dir": hub.cache, "endpoint": hub.url, "token": False} | options
    with contextlib.suppress(EntryNotFoundError):
        return huggingface_hub.hf_hub_download(REPOSITORY, name, **options)


def has_no_weights(hub):
    return not list(hub.folder.glob(f"snapshots/*/{WEIGHTS}")) and len(list(hub.folder.glob("blobs/*"))) <= 2


@contextlib.contextmanager
def running(tacit, arguments, stderr=subprocess.PIPE):
    with subprocess.Popen(tacit.command(*arguments), cwd=tacit.folder, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


# ---- Names ----


@pytest.mark.parametrize("mirror", [False, True])
def test_a_name_gives_the_features_of_its_files_and_downloads_them_once(tacit, hub, files, mirror):
    hub.mirror = mirror
    said = tacit.run(*embedding()).stderr.splitlines()[0]
    size = f"{len(files[0][WEIGHTS]) / 1e6:.3g} MB"
    assert said == f"downloading {WEIGHTS} of {REPOSITORY} ({size}) from {hub.url}"
    assert features(tacit) == local_features(tacit, files[0])
    assert len(hub.downloads()) == 1
    assert sorted(os.listdir(hub.folder / "snapshots" / hub.first)) == [CONFIG, WEIGHTS, PROCESSOR]


def test_revisions_and_short_names(tacit, hub, files):
    first, second = (local_features(tacit, each) for each in files)
    assert first != second
    commit = hub.publish(REPOSITORY, files[1], "refs/pr/1")
    assert features(tacit, f"{NAME}@refs/pr/1") == second
    assert (hub.folder / "refs/refs/pr/1").read_text() == commit
    asked = len(hub.requests())
    assert features(tacit, f"{NAME}@{commit}") == second
    assert len(hub.requests()) == asked  # A commit never changes.

    assert features(tacit) == first
    hub.publish(REPOSITORY, files[1])
    assert features(tacit) == second
    assert features(tacit, f"{NAME}@{hub.first}") == first
    assert len(hub.downloads()) == 2

    for short in ("dinov2-small", "dinov2-base", "dinov2-giant", "dinov2-with-registers-large"):
        hub.publish(f"facebook/{short}", files[0])
        assert features(tacit, short) == first
    assert "dinov2-small, -base" in tacit.refusal(*embedding("dinov2-smal"))


def test_an_existing_path_wins(tacit, hub, files):
    expected = local_features(tacit, files[1])
    assert local_features(tacit, files[1], "dinov2-small") == expected
    (tacit.folder / "hf:acme").mkdir()
    assert local_features(tacit, files[1], NAME) == expected
    assert hub.requests() == []


def test_a_pickle_serves_where_there_is_no_safetensors_file_or_config(tacit, hub, files, trunk):
    pickled = io.BytesIO()
    torch.save({name: torch.tensor(array) for name, array in load_file(trunk).items()}, pickled)
    repository = {"pytorch_model.bin": pickled.getvalue()}
    hub.publish(REPOSITORY, repository)
    assert features(tacit) == local_features(tacit, repository)
    hub.publish(REPOSITORY, {CONFIG: files[0][CONFIG]})
    assert f"neither {WEIGHTS} nor pytorch_model.bin" in tacit.refusal(*embedding())


def test_shards_are_fetched_by_their_index_and_kept_with_a_run(tacit, hub, files, trunk, stripes):
    tensors = load_file(trunk)
    places = {name: f"model-{int(name.startswith('layer4'))}.safetensors" for name in tensors}
    shards = {shard: save({k: v for k, v in tensors.items() if places[k] == shard}) for shard in set(places.values())}

    def publish(shards, **changes):
        index = json.dumps({"metadata": {}, "weight_map": places | changes}).encode()
        hub.publish(REPOSITORY, {CONFIG: files[0][CONFIG], f"{WEIGHTS}.index.json": index, **shards})

    publish(shards, more="../../other/model.safetensors")
    assert "not the plain name of a shard" in tacit.refusal(*embedding())
    publish({name: data for name, data in shards.items() if "0" in name})
    assert "model-1.safetensors, which the model lacks" in failure(tacit)
    publish(shards)
    assert features(tacit) == local_features(tacit, files[0])

    flags = ("--data", stripes, "--image-size", 16, "--batch", 8, "--no-score", "--logdir", "run", *CPU)
    tacit.run("simclr", "--init", NAME, *flags, "--max-steps", 1)
    shutil.rmtree(hub.cache)
    asked = len(hub.requests())
    assert "resumed at step 1" in tacit.run("simclr", "--init", NAME, *flags, "--max-steps", 2).stderr
    assert len(hub.requests()) == asked


def test_malformed_names_reach_neither_the_server_nor_the_disk(tacit, hub):
    repositories = ("", "acme", "a/b/c", "../b", "a/..", "/a", "a--b/c", "a/b?x", "//acme/stripes", "a/\x1b[2J")
    revisions = ("", "..", "../../x", "/etc", "a//b", "a b", "x" * 300)
    for name in [*(f"hf:{each}" for each in repositories), *(f"{NAME}@{each}" for each in revisions)]:
        assert "is not a model's name. Write hf:OWNER/REPO" in tacit.refusal(*embedding(name))
    assert hub.requests() == [] and not hub.cache.exists()


# ---- The cache ----


@pytest.mark.parametrize("mirror", [False, True])
def test_the_cache_is_as_huggingface_hub_writes_it(tacit, hub, files, mirror):
    hub.mirror = mirror
    hub.publish(REPOSITORY, {name: data for name, data in files[0].items() if name != PROCESSOR})
    tacit.run(*embedding())
    theirs = tacit.folder / "theirs"
    for name in (CONFIG, WEIGHTS, *[PROCESSOR] * (not mirror)):
        oracle_fetch(hub, name, cache_dir=theirs)
    ours, expected = contents(hub.cache), contents(theirs)
    assert ours.pop("CACHEDIR.TAG")[:43] == expected.pop("CACHEDIR.TAG")[:43]
    assert ours == expected
    assert any(".no_exist" in name for name in ours) != mirror
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert not scan.warnings and [set(each.refs) for each in scan.repos] == [{"main"}]


def test_each_program_uses_what_the_other_downloaded(tacit, hub, files, monkeypatch):
    expected = [local_features(tacit, each) for each in files]
    for name in (CONFIG, WEIGHTS):
        oracle_fetch(hub, name)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert f"has no {PROCESSOR}" in tacit.run(*embedding()).stderr
    monkeypatch.delenv("HF_HUB_OFFLINE")
    assert features(tacit) == expected[0] and len(hub.downloads()) == 1

    hub.publish(REPOSITORY, files[1])
    assert features(tacit) == expected[1]
    for offline in (True, False):
        with open(oracle_fetch(hub, WEIGHTS, local_files_only=offline), "rb") as file:
            assert file.read() == files[1][WEIGHTS]
    assert len(hub.downloads()) == 2


def test_the_variables_place_the_cache_where_huggingface_hub_does(tacit, hub, monkeypatch):
    monkeypatch.delenv("HF_HOME")
    monkeypatch.setenv("HOME", str(tacit.folder))
    monkeypatch.setenv("SCRATCH", str(tacit.folder / "scratch"))
    places = set()
    for name, value in (
        ("HF_HUB_DISABLE_TELEMETRY", "1"),
        ("XDG_CACHE_HOME", "~/xdg"),
        ("HF_HOME", "$SCRATCH/home"),
        ("HUGGINGFACE_HUB_CACHE", "${SCRATCH}old"),
        ("HF_HUB_CACHE", "~/$UNSET_NAME"),
    ):
        monkeypatch.setenv(name, value)
        code = "from huggingface_hub import constants; print(constants.HF_HUB_CACHE, end='')"
        places.add(place := subprocess.check_output([sys.executable, "-c", code], text=True))
        tacit.run(*embedding())
        assert os.path.exists(f"{place}/models--acme--stripes/refs/main")
    assert len(places) == 5


def test_a_cache_without_links(tacit, hub, files, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", "1")
    assert features(tacit) == features(tacit) == local_features(tacit, files[0])
    assert contents(hub.folder)[f"snapshots/{hub.first}/{WEIGHTS}"] == files[0][WEIGHTS]
    assert len(hub.downloads()) == 1


def test_a_deleted_or_damaged_blob_is_fetched_again(tacit, hub, files):
    expected = features(tacit)
    blob = hub.folder / "blobs" / etag_of(WEIGHTS, files[0][WEIGHTS])
    blob.unlink()
    assert features(tacit) == expected
    blob.write_bytes(files[1][WEIGHTS])
    (hub.folder / "snapshots" / hub.first / WEIGHTS).unlink()
    assert features(tacit) == expected and len(hub.downloads()) == 3


def test_the_cached_copy_stands_in_for_the_hub(tacit, hub, files, monkeypatch):
    expected = features(tacit)
    hub.errors = [(503,)]
    assert f"using the cached copy of {NAME}, as {hub.url} answers with status 503" in tacit.run(*embedding()).stderr

    hub.publish(REPOSITORY, files[1])
    hub.send = lambda handler, data: handler.wfile.write(data[::-1])
    assert "damaged" in failure(tacit)  # The new commit must not take the old one's place.
    monkeypatch.setenv("HF_ENDPOINT", hub.dead_url)
    assert features(tacit) == expected

    asked = len(hub.requests())
    tacit.env = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "true"}
    assert features(tacit) == expected
    assert "is not in the cache" in tacit.refusal(*embedding("hf:acme/other"))
    assert len(hub.requests()) == asked


def test_commands_at_once_and_ranks_download_once(tacit, hub, files):
    expected = local_features(tacit, files[0])
    hub.send = hub.hold
    with running(tacit, embedding(out="a.npy")) as one:
        wait_until(hub.held.is_set, one)
        with running(tacit, embedding(out="b.npy")) as other, ThreadPoolExecutor() as pool:
            theirs = pool.submit(oracle_fetch, hub, WEIGHTS)
            assert "waiting for another process" in other.stderr.readline()
            assert not theirs.done()
            hub.released.set()
            assert one.wait() == other.wait() == 0 and os.path.exists(theirs.result())
    assert [np.load(tacit.folder / f"{name}.npy").tolist() for name in "ab"] == [expected, expected]
    assert len(hub.downloads()) == 1

    shutil.rmtree(hub.cache)
    np.testing.assert_allclose(features(tacit, ranks=2), expected, rtol=1e-4, atol=1e-5)
    assert len(hub.downloads()) == 2
    assert "has no such model" in tacit.refusal(*embedding("hf:acme/other"), ranks=2)


def test_it_waits_for_huggingface_hubs_lock(tacit, hub, files):
    lock = hub.cache / ".locks" / hub.folder.name / f"{etag_of(WEIGHTS, files[0][WEIGHTS])}.lock"
    lock.parent.mkdir(parents=True)
    with contextlib.ExitStack() as held:
        held.enter_context(WeakFileLock(lock))
        with running(tacit, embedding()) as process:
            assert "waiting for another process" in process.stderr.readline()
            assert hub.downloads() == []
            held.close()
            assert process.wait() == 0


def test_a_killed_download_leaves_nothing_that_counts(tacit, hub, files):
    hub.send = hub.hold
    with running(tacit, embedding()) as process:
        wait_until(lambda: hub.held.is_set() and any(p.stat().st_size for p in hub.folder.glob("*/*.inc*")), process)
    hub.released.set()
    assert huggingface_hub.try_to_load_from_cache(REPOSITORY, WEIGHTS, hub.cache, hub.first) is None
    assert features(tacit) == local_features(tacit, files[0])
    assert not list(hub.folder.glob("blobs/*.incomplete"))


def test_a_terminal_gets_a_progress_bar(tacit, hub, files):
    hub.publish(REPOSITORY, {WEIGHTS: bytes(4_500_000)})
    hub.send = hub.hold
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as terminal, running(tacit, embedding(), theirs):
        os.close(theirs)
        shown = b""
        while b"left" not in shown:
            shown += terminal.read(1000)
    assert f"[{'=' * 15:30}] downloading {WEIGHTS} (MB)  2/4" in shown.decode()


# ---- Bad input ----


def test_each_refusal_of_the_hub_has_its_remedy(tacit, hub):
    def refusal(name=NAME, **variables):
        tacit.env = variables
        return tacit.refusal(*embedding(name))

    assert refusal(HF_ENDPOINT=hub.dead_url).startswith(
        f"tacit: --load: {NAME}: {hub.dead_url} cannot be reached: no connection can be made. Check the network"
    )
    assert "HF_ENDPOINT is not an address" in refusal(HF_ENDPOINT=f"file://{tacit.folder}")
    assert "has no such model. Check the name. If it is private, set HF_TOKEN" in refusal("hf:acme/other")
    assert "has no revision v2. Name a branch" in refusal(f"{NAME}@v2")
    hub.token = TOKEN
    assert f"is gated. Ask for access at {hub.url}/{REPOSITORY}, and set HF_TOKEN" in refusal()
    assert "check that HF_TOKEN is a token that may read it" in refusal(HF_TOKEN="hf_another")
    hub.token, hub.errors = None, [(401, {"X-Error-Message": "Invalid credentials in Authorization header"})]
    assert "does not accept the token. Renew" in refusal(HF_TOKEN=TOKEN)
    hub.errors = [(500, {"X-Error-Message": "\x1b[2JOops"})] * 3
    assert "status 500 (?[2JOops). Try again later." in refusal()
    hub.errors = [(200, {"Content-Type": "text/html"})]
    assert "does not answer as the hub does" in refusal()
    hub.errors = [(302, {"Location": "/again"})] * 21
    assert "redirects without end" in refusal()
    hub.errors = [(302, {"Location": f"file://{tacit.folder}/images/0.png"})]
    assert "no HTTP address" in refusal()
    hub.mirror = True
    assert "has no such model or revision" in refusal("hf:acme/other")
    assert not hub.cache.exists()

    hub.errors = [(429,)]
    tacit.run(*embedding())


def test_a_silent_server_is_given_up(tacit, hub):
    with contextlib.closing(Server(lambda handler: hub.released.wait(120))) as silent:
        tacit.env = {"HF_ENDPOINT": silent.url, "HF_HUB_ETAG_TIMEOUT": "1"}
        assert "it was silent for 1 s" in tacit.refusal(*embedding())
        hub.released.set()


@pytest.mark.parametrize("config", [{"architecture": "convnext_tiny"}, {"model_type": "bert", "hidden_act": "gelu"}])
def test_an_unsupported_architecture_is_refused_before_its_weights_are_fetched(tacit, hub, files, config):
    hub.publish(REPOSITORY, files[0] | {CONFIG: json.dumps(config).encode()})
    message = tacit.refusal(*embedding())
    assert NAME in message and any(value in message for value in config.values())
    assert not any(WEIGHTS in each.path for each in hub.requests())


def cut_after(count):
    def send(handler, data):
        handler.wfile.write(data[:count])
        handler.close_connection = True

    return send


def test_a_cut_download_goes_on_or_fails_whole(tacit, hub, files):
    size = len(files[0][WEIGHTS])
    hub.send, hub.ranges = cut_after(size // 3 + 1), False
    message = failure(tacit)
    assert f"the download of {WEIGHTS} was cut at" in message and "run the command again" in message
    assert has_no_weights(hub)

    hub.ranges = True
    hub.storage.requests.clear()
    assert features(tacit) == local_features(tacit, files[0])
    starts = [each.headers.get("Range") for each in hub.downloads()]
    assert starts == [None, f"bytes={size // 3 + 1}-", f"bytes={2 * (size // 3 + 1)}-"]


def test_damaged_files_are_not_kept(tacit, hub, files):
    hub.send = lambda handler, data: handler.wfile.write(data[:-1] + bytes([data[-1] ^ 1]))
    assert f"{WEIGHTS} arrived damaged" in failure(tacit) and has_no_weights(hub)
    hub.headers = {"X-Linked-Size": 100}
    assert "longer than the 100 bytes" in failure(tacit) and has_no_weights(hub)

    shutil.rmtree(hub.cache)
    hub.headers = {"X-Linked-ETag": "0" * 40}
    assert f"{CONFIG} arrived damaged" in tacit.refusal(*embedding())
    assert contents(hub.folder) == {}


def test_a_mirror_without_checksums_is_warned_of(tacit, hub, files):
    hub.publish(REPOSITORY, {WEIGHTS: files[0][WEIGHTS]})
    hub.mirror, hub.headers = True, {"ETag": 'W/"5f3a-77"'}
    assert "gives no checksum" in tacit.run(*embedding()).stderr


def test_a_full_or_unwritable_cache(tacit, hub):
    message = failure(tacit, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)))
    assert f"has no room for {WEIGHTS}" in message and "Make room, or set HF_HUB_CACHE" in message
    assert has_no_weights(hub)
    tacit.env = {"HF_HUB_CACHE": "images/0.png/cache"}
    assert "the cache images/0.png/cache cannot be written" in tacit.refusal(*embedding())


def test_no_value_leads_out_of_the_cache(tacit, hub, files):
    before = contents(tacit.folder)
    for header in ("X-Repo-Commit", "X-Linked-ETag"):
        for value in ("../../../../out", str(tacit.folder / "out"), "..", "a/b", ""):
            hub.headers = {header: value, "ETag": value}
            assert "does not answer as the hub does" in tacit.refusal(*embedding())
    hub.headers = {"X-Repo-Commit": "1" * 40}
    assert "does not answer as the hub does" in tacit.refusal(*embedding(f"{NAME}@{hub.first}"))
    hub.errors = [(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": "../../../../out"})] * 6
    tacit.refusal(*embedding())
    assert contents(tacit.folder) == before

    local_features(tacit, files[0])
    (hub.folder / "refs").mkdir(parents=True)
    (hub.folder / "snapshots").mkdir()
    (hub.folder / "refs/main").write_text("../../../../local")
    tacit.env = {"HF_HUB_OFFLINE": "1"}
    assert "is not in the cache" in tacit.refusal(*embedding())


# ---- The token ----


def tokens_seen(server):
    return {each.headers.get("Authorization") for each in server.requests}


def test_the_token_goes_to_the_endpoint_alone(tacit, hub, stripes):
    hub.token, tacit.env = TOKEN, {"HF_TOKEN": TOKEN}
    done = tacit.run(*tacit.tiny(stripes, "run", "--init", NAME, "--max-steps", 1, "--no-score", "--json"))
    assert tokens_seen(hub.server) == {f"Bearer {TOKEN}"} and tokens_seen(hub.storage) == {None}
    written = repr(contents(tacit.folder)) + done.stdout + done.stderr
    assert TOKEN not in written and "secret" not in written

    shutil.rmtree(hub.cache)
    hub.errors = [(400, {"X-Error-Message": f"What is {TOKEN}?"})]
    assert TOKEN not in tacit.refusal(*embedding())
    hub.headers = {"X-Linked-ETag": TOKEN}
    assert TOKEN not in tacit.refusal(*embedding()) and not hub.cache.exists()
    tacit.env = {"HF_TOKEN": f"{TOKEN}\r\nX-Other: 1"}
    message = tacit.refusal(*embedding())
    assert "HF_TOKEN holds blanks" in message and TOKEN not in message


def test_the_token_file(tacit, hub):
    hub.token = TOKEN
    hub.cache.mkdir(parents=True)
    (tacit.folder / "hf/token").write_text(TOKEN + "\n")
    tacit.env = {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    assert "is gated" in tacit.refusal(*embedding())
    tacit.env = {"HF_TOKEN": "hf_this_one_wins"}
    assert "is gated" in tacit.refusal(*embedding())
    tacit.env = {}
    tacit.run(*embedding())


def test_an_endpoint_that_redirects_to_another_keeps_the_token(tacit, hub):
    with contextlib.closing(Server(lambda handler: handler.reply(308, {"Location": hub.url + handler.path}))) as front:
        tacit.env = {"HF_ENDPOINT": front.url + "/", "HF_TOKEN": TOKEN}
        tacit.run(*embedding())
    assert tokens_seen(front) == {f"Bearer {TOKEN}"}
    assert tokens_seen(hub.server) == tokens_seen(hub.storage) == {None}


def test_https_needs_a_trusted_certificate_and_http_gets_no_token_from_it(tacit, hub, files, monkeypatch):
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem")
    subject = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
    subprocess.run(["openssl", "req", "-x509", *key, *subject, "-out", "own.pem"], cwd=tacit.folder, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tacit.folder / "own.pem", tacit.folder / "key.pem")
    bundles = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    for name in bundles:
        monkeypatch.delenv(name, raising=False)
    with contextlib.closing(MockHub(tls)) as secure:
        secure.publish(REPOSITORY, files[0])
        variables = tacit.env = {"HF_ENDPOINT": secure.url, "HF_TOKEN": TOKEN}
        assert "its certificate is not trusted. Set SSL_CERT_FILE" in tacit.refusal(*embedding())
        assert secure.requests() == []
        for name in bundles:
            tacit.env = variables | {name: "own.pem", "HF_HOME": name}
            tacit.run(*embedding())
    assert tokens_seen(secure.server) == {f"Bearer {TOKEN}"} and tokens_seen(secure.storage) == {None}


def test_proxies(tacit, hub):
    hub.mirror = True  # It then serves as a proxy too, as it ignores the host that is asked for.
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        tacit.env = {"HF_ENDPOINT": hub.dead_url, name: hub.url, "HF_HOME": name}
        tacit.run(*embedding())
    tacit.env |= {"NO_PROXY": "127.0.0.1", "HF_HOME": "direct"}
    assert "cannot be reached" in tacit.refusal(*embedding())


# ---- Runs ----


def cut_off(hub):
    """The hub has lost its models, and the cache is gone."""
    hub.revisions.clear()
    hub.server.requests.clear()
    hub.storage.requests.clear()
    shutil.rmtree(hub.cache)


@pytest.mark.parametrize("logdir", [(), ("--logdir", "runs/mine")])
@pytest.mark.parametrize(("method", "flag"), [("moco", "--init"), ("finetune", "--load")])
def test_the_same_command_resumes_without_the_hub_or_the_cache(tacit, hub, stripes, method, flag, logdir):
    command = (method, flag, NAME, "--data", stripes, "--image-size", 16, "--steps", 4, "--no-score", *CPU)
    tacit.run(*command, "--logdir", "whole")
    shutil.rmtree(hub.cache)
    said = tacit.run(*command, *logdir, "--max-steps", 2).stderr
    assert said.count("downloading") == said.count(f"weights {NAME}@{hub.first}\n") == 1
    (run,) = (tacit.folder / "runs").iterdir()
    cut_off(hub)

    assert "resumed at step 2" in tacit.run(*command, *logdir, "--max-steps", 3).stderr
    assert "resumed at step 3" in tacit.run(method, "--config", run / "config.json", "--logdir", run).stderr
    assert latest(tacit, run) == latest(tacit, "whole")
    assert json.loads((run / "config.json").read_text())[flag[2:]] == f"{NAME}@{hub.first}"
    tacit.run("eval", "--load", run, *CPU)
    tacit.run("predict", "--load", run, "--data", "images", *CPU)
    tacit.run("export", "--load", run, "--out", "trunk.onnx")
    assert hub.requests() == []


def test_a_run_keeps_to_its_commit_when_the_branch_moves_on(tacit, hub, files, stripes):
    def commit_of(*more, name=NAME, ranks=1):
        command = ("probe", "--fast", "--load", name, "--data", stripes, "--image-size", 16, "--epochs", 2, *CPU)
        run = (tacit.folder / tacit.json(*command, *more, ranks=ranks)["checkpoint"]).parent
        return json.loads((run / "config.json").read_text())["load"].split("@")[1]

    assert commit_of() == commit_of("--logdir", "old", ranks=2) == hub.first
    second = hub.publish(REPOSITORY, files[1])
    assert commit_of() == commit_of("--logdir", "old") == hub.first
    assert commit_of("--seed", 1) == commit_of("--logdir", "new") == second
    assert len(os.listdir(tacit.folder / "runs")) == 2

    shutil.rmtree(tacit.folder / "old/start-weights")
    shutil.rmtree(hub.cache)
    assert commit_of("--logdir", "old", ranks=2) == hub.first
    flags = ("--data", stripes, "--image-size", 16, "--epochs", 2, "--logdir", "old", *CPU)
    message = tacit.run("probe", "--fast", "--load", f"{NAME}@{second}", *flags, status=2).stderr
    assert "holds a run that did not start from the weights in --load" in message


def test_train_shows_the_download_and_needs_it_once(tacit, hub, stripes):
    command = ("train", stripes, "--init", NAME, "--image-size", 16, "--steps", 2, *CPU)
    assert tacit.run(*command, "--max-steps", 1).stderr.startswith("downloading")
    cut_off(hub)
    assert "resumed at step 1" in tacit.run(*command).stderr
    assert hub.requests() == []


# ---- The library ----


def test_the_python_package_takes_names_and_can_be_interrupted(tacit, hub, files):
    code = f"""import signal, tacit
signal.signal(signal.SIGINT, signal.default_int_handler)
print(tacit.load("{NAME}", image_size=16, device="cpu", precision="fp32", threads=1).embed("images").tolist())"""
    options = {"cwd": tacit.folder, "env": os.environ | {"PYTHONPATH": str(tacit.build / "python")}, "text": True}
    hub.send = hub.hold
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, **options) as process:
        wait_until(hub.held.is_set, process)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1] and has_no_weights(hub)
    hub.released.set()
    found = json.loads(subprocess.check_output([sys.executable, "-c", code], **options))
    np.testing.assert_allclose(found, local_features(tacit, files[0]), rtol=1e-4, atol=1e-5)


def test_libcurl_is_not_loaded_until_it_is_needed(tacit, hub):
    tacit.env = {"LD_DEBUG": "files"}
    assert "libcurl" in tacit.run(*embedding()).stderr
    assert "libcurl" not in tacit.run(*embedding(f"{NAME}@{hub.first}")).stderr


def test_without_libcurl_only_the_cache_serves(tacit, hub):
    tacit.run(*embedding())
    for name in ("libcurl.so.4", "libcurl-gnutls.so.4"):
        (tacit.folder / name).write_text("No library")
    tacit.env = {"LD_LIBRARY_PATH": str(tacit.folder)}
    assert "using the cached copy" in tacit.run(*embedding()).stderr
    assert "libcurl.so.4 cannot be loaded. Install libcurl4" in tacit.refusal(*embedding("dinov2-small"))


def test_huggingface_co_itself(tacit, stripes):
    repository = "timm/resnet18.a1_in1k"
    try:
        urllib.request.urlopen(huggingface_hub.hf_hub_url(repository, CONFIG), timeout=10).close()
    except OSError as error:
        pytest.skip(f"huggingface.co cannot be reached: {error}")
    cache = tacit.folder / "cache"
    tacit.env = {"HF_HUB_CACHE": str(cache)}
    shutil.copytree(stripes / "val/flat", tacit.folder / "images")
    assert np.shape(features(tacit, f"hf:{repository}")) == (7, 512)
    assert huggingface_hub.hf_hub_download(repository, WEIGHTS, cache_dir=cache, dry_run=True).is_cached
