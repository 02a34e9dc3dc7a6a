import io
import subprocess
from unittest import mock

import pytest

from cardwatch.changes.needs import Need
from tests.support.cards import card_v1


def toml(*names, needs=()):
    peers = "".join(f'[peers.{name}]\naddress = "https://{name}.test"\n' for name in names)
    return peers + "".join(f'[[needs]]\nagent = "{agent}"\npeer = "{peer}"\n' for agent, peer in needs)


@pytest.fixture
def load(cardwatch, tmp_path):
    def load(text, *options, file="peers.toml", code=0):
        (tmp_path / file).write_text(text)
        return cardwatch("import", tmp_path / file, *options, code=code)

    return load


def state(registry):
    return sorted(agent.name for agent in registry.agents.all()), [(n.agent, n.peer) for n in registry.needs.all()]


def test_only_what_the_source_added_is_removed_and_only_with_consent(load, registry, cardwatch):
    load(toml("other", "shared", needs=[("ops", "shared")]), file="other.toml")
    load(
        toml("a", "b", "shared", needs=[("one", "a"), ("two", "a"), ("one", "b"), ("one", "other"), ("ops", "shared")])
    )
    registry.needs.declare(Need("hand", "a"))
    cardwatch("edit", "b", "--label", "edited")
    before, sequence = cardwatch("export").out, registry.store.agents.sequence()
    smaller = toml("a", "c", needs=[("one", "a")]).replace('a.test"', 'a.test"\nevery = "5m"')

    plan = load(smaller, "--prune", "--dry-run", "--yes").out.splitlines()
    assert [" ".join(line.split()) for line in plan[:-1]] == [
        "remove b",
        "drop one needs b",
        "drop one needs other",
        "drop two needs a",
        "update a: every",
        "add c",
    ]
    assert "--yes" in load(smaller, "--prune", code=1).err
    assert (cardwatch("export").out, registry.store.agents.sequence()) == (before, sequence)

    assert load(smaller, "--prune", "--yes").out.splitlines()[:-1] == plan[:-1]
    assert state(registry) == (["a", "c", "other", "shared"], [("hand", "a"), ("one", "a"), ("ops", "shared")])
    assert load(smaller, "--prune").out == "added 0 peers; 2 already watched\n"


def test_a_peer_stays_while_a_need_from_elsewhere_is_of_it(load, registry):
    load(toml("a", "b"))
    registry.needs.declare(Need("hand", "b"))
    assert "kept while hand needs it" in load(toml("a"), "--prune", "--yes").err
    assert state(registry) == (["a", "b"], [("hand", "b")])


@pytest.mark.parametrize(
    "text", ["", "# nothing\n", "[peers]\n", toml("c") + "[peers.b]\nadress = 'b.test'", toml("c", needs=[("x", "z")])]
)
def test_an_empty_or_partly_unreadable_file_changes_nothing(load, registry, text):
    load(toml("a", "b"))
    load(text, "--prune", "--yes", code=2)
    assert state(registry) == (["a", "b"], [])


def test_checkouts_of_one_repository_are_one_source_and_another_repository_is_not(load, registry, tmp_path):
    remotes = {"one": "git@git.test:us/ops.git", "two": "https://ci:hunter2@git.test/us/ops", "x": "git@git.test:us/x"}
    for folder, remote in remotes.items():
        subprocess.run(["git", "init", "-q", tmp_path / folder], check=True)
        subprocess.run(["git", "-C", tmp_path / folder, "remote", "add", "origin", remote], check=True)
    load(toml("a", "b"), file="one/peers.toml")
    load(toml("theirs"), "--prune", "--yes", file="x/peers.toml")
    load(toml("a", "c"), "--prune", "--yes", file="two/peers.toml")
    assert state(registry)[0] == ["a", "c", "theirs"]
    assert registry.agents.get("c").settings.imported_from == "git.test/us/ops:peers.toml"


def test_a_url_prunes_its_own_peers_whatever_its_key(cardwatch, registry, site, load):
    load(toml("mine"))
    site.put(b"a.test\nb.test\nmine.test", "/list?token=first-secret")
    site.put(b"a.test", "/list?token=second-secret")
    cardwatch("import", f"{site.url}/list?token=first-secret")
    cardwatch("import", f"{site.url}/list?token=second-secret", "--prune", "--yes")
    assert state(registry)[0] == ["a-test", "mine"]


def test_standard_input_prunes_only_under_a_name(cardwatch, registry):
    def pipe(text, *options):
        with mock.patch("cardwatch_tui.cli.commands.transfer.sys") as system:
            system.stdin.buffer = io.BytesIO(text.encode())
            result = cardwatch("import", "-", *options, code=None)
        return result.err, result.code

    assert pipe(toml("a", "b"), "--source", "ops")[1] == 0
    complaint, code = pipe("c.test", "--prune", "--yes")
    assert (code, "--source NAME" in complaint) == (2, True)
    assert pipe(toml("a"), "--source", "ops", "--prune", "--yes")[1] == 0
    assert state(registry)[0] == ["a"]


def test_nothing_is_removed_that_the_plan_did_not_show(load, registry, tmp_path):
    load(toml("a", "b"))
    contents = registry.transfer.read("piped", body=toml("a").encode(), known_as=str(tmp_path / "peers.toml"))
    plan = registry.transfer.plan(contents, prune=True)
    load(toml("later"))
    assert registry.transfer.apply(contents, plan).removed == ["b"]
    assert state(registry)[0] == ["a", "later"]


def test_a_need_that_was_declared_again_by_hand_is_not_pruned(load, registry):
    load(toml("a", needs=[("one", "a")]))
    registry.needs.drop("one", "a", "")
    registry.needs.declare(Need("one", "a"))
    load(toml("a"), "--prune", "--yes")
    assert state(registry) == (["a"], [("one", "a")])


@pytest.mark.parametrize("path", ["", "/a2a", "/.well-known/agent-card.json"])
def test_an_address_that_has_become_ours_is_not_watched_again(load, registry, cardwatch, site, path):
    site.put(card_v1(endpoint=f"{site.url}/a2a"))
    cardwatch("own", site.url, "--name", "desk")
    for options in (["--dry-run"], [], ["--prune"]):
        result = load(f"{site.url}{path}\n{site.url}/other\n", *options, file="peers.txt")
        assert "line 1: that is our own card 'desk'" in result.err
    assert sorted((agent.kind, agent.address.removeprefix(site.url)) for agent in registry.agents.all()) == [
        ("owned", "/.well-known/agent-card.json"),
        ("peer", "/other"),
    ]


def test_a_file_still_prunes_after_one_of_its_peers_became_ours(load, registry, cardwatch, site):
    site.put(card_v1())
    desk = f'[peers.desk]\naddress = "{site.url}"\n'
    load(desk + toml("gone", needs=[("planner", "desk")]))
    cardwatch("own", site.url, "--name", "desk")
    load(desk + toml(needs=[("planner", "desk")]), "--prune", "--yes")
    assert state(registry) == (["desk"], [("planner", "desk")])
    assert "our own card 'desk' from outside" in load(desk.replace("desk", "outside"), file="other.toml").err


@pytest.mark.parametrize(
    ("terms", "code", "said"),
    [
        ('capabilities = ["streming"]', 1, "did you mean 'streaming'"),
        ('skill = "boook"', 1, "did you mean 'book'"),
        ('skill = "cancel"', 1, "has no skill 'cancel'"),
        ('scopes = ["admin"]', 0, "has no scope 'admin'"),
    ],
)
def test_a_dry_run_finds_in_a_need_what_the_import_will(load, cardwatch, site, terms, code, said):
    cardwatch("add", site.put(card_v1("book", "cancel")), "--name", "desk")
    site.put(card_v1("book"))
    cardwatch("poll")
    text = toml(needs=[("sound", "desk"), ("planner", "desk")]) + terms
    dry, real = load(text, "--dry-run", code=code), load(text, code=code)
    assert said in dry.err
    assert dry.err == real.err


def test_peers_with_the_same_credentials_each_keep_their_own_origin(load, registry):
    load(toml("a", "b").replace('.test"\n', '.test"\nheaders = { X-Key = "env:KEY" }\n'))
    assert [registry.agents.get(name).settings.origin for name in "ab"] == ["https://a.test", "https://b.test"]
