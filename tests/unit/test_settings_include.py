"""`include`, and that clients find the socket that the daemon does."""

import os
import random
from unittest import mock

import pytest

from qdaemon.daemon.sources import Sources
from qdaemon.model.errors import Misconfigured
from qdaemon.settings.file import load
from qdaemon.settings.socket import socket_in

INCLUDE = 'include = ["conf.d/*.toml"]\n'
JOB = '[commands.backup]\nargv = ["true"]\n'


@pytest.fixture
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("s") / "[a]*"  # Only the pattern's own wildcards are wild.
    (home / "conf.d").mkdir(parents=True)
    return home


@pytest.fixture
def saved(home):
    def saved(main=INCLUDE, **included):
        for name, text in included.items():
            (home / f"conf.d/{name}.toml").write_text(text)
        (home / "main.toml").write_text(main)
        return str(home / "main.toml")

    return saved


def refusal(path):
    with pytest.raises(Misconfigured) as caught:
        load(path)
    return str(caught.value).replace(os.path.dirname(path) + "/", "")


def test_settings_mean_the_same_however_they_are_split(saved):
    top = 'modules = ["a"]\n[queues.big]\nisolation = "process"\n[shutdown]\nlinger = 5\n'
    command = JOB + 'cwd = "work"\nqueue = "big"\n'
    schedule = '[schedules.nightly]\ncron = "@daily"\ntask = "backup"\n'
    whole = top.replace('"a"', '"a", "b", "c"').replace('"\n', '"\nrecycle_after = 2\n')
    expected = load(saved(INCLUDE + whole + "deadline = 9\n" + command + schedule))

    path = saved(
        INCLUDE + top,
        b='modules = ["c", "a"]\nshutdown.deadline = 9\n' + schedule,
        a='\ufeffmodules = ["b"]\r\n[queues.big]\r\nrecycle_after = 2\r\n' + command,
        empty="",
    )

    assert load(path) == load(path, as_pid_1=True) == expected


@pytest.mark.parametrize(
    ("first", "second", "key"),
    [
        (JOB, "[commands.backup]\nnice = 5", "commands.backup"),
        ('[schedules."a.b"]', '[schedules."a.b"]', "schedules.a.b"),
        ("[queues.q]\nworkers = 1", "queues.q.workers = 1", "queues.q.workers"),
        ('socket = "a"', 'socket = "b"', "socket"),
        ("[log]", "log = 1", "log"),
    ],
)
def test_a_clash_names_both_files(saved, first, second, key):
    said = f"conf.d/b.toml: {key}: this is also set in"
    assert refusal(saved(INCLUDE + first, b=second)).startswith(f"{said} main.toml;")
    assert refusal(saved(a=first, b=second)).startswith(f"{said} conf.d/a.toml;")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[commands.x]\nargv = true", "conf.d/b.toml: commands.x.argv: expected a list"),
        ("[commands.x]", "conf.d/b.toml: commands.x.argv: this key is required"),
        ('[commands.x]\nargv = ["a"]\nqueue = "q"', "conf.d/b.toml: commands.x.queue: no queue"),
        ("[log]\nlevle = 1", "conf.d/b.toml: log.levle: unknown key"),
        ("[log]\nlevel = info", "conf.d/b.toml: not valid TOML"),
        ('modules = ["b.py"]', "main.toml or conf.d/b.toml: modules: expected a module name"),
        ('include = ["*.toml"]', "conf.d/b.toml: include: only main.toml may include"),
    ],
)
def test_a_mistake_names_the_file_that_has_it(saved, text, said):
    path = saved(INCLUDE + 'modules = ["a"]\n[log]', a=JOB, b=text, c="commands.c.argv = ['c']")
    assert refusal(path).startswith(said)


@pytest.mark.parametrize(
    ("main", "said"),
    [
        ('include = "conf.d/*.toml"', "expected a list"),
        ('include = ["conf.d"]', "conf.d is a directory; name its files, as in conf.d/*.toml"),
        ('include = ["gone.toml"]', "cannot read gone.toml: No such file"),
        ('include = ["**/*.toml"]', "wildcards only after the last /"),
        ("include = ['conf.d\\*.toml']", "wildcards only after the last /"),
        ('include = ["/dev/null"]', "/dev/null is not a regular file"),
        ("[log]\n" + INCLUDE, "it belongs at the top of the file"),
    ],
)
def test_a_pattern_that_would_lose_files_is_refused(saved, main, said):
    assert said in refusal(saved(main))


def test_a_directory_that_cannot_be_read_is_not_taken_for_empty(saved):
    denied = PermissionError(13, "Permission denied", "conf.d")
    with mock.patch("os.listdir", side_effect=denied):  # Root can read any.
        assert refusal(saved()) == "main.toml: include: cannot read conf.d: Permission denied"


def test_each_file_is_read_once_and_leftovers_are_not(saved, home):
    path = saved('include = ["*.toml", "conf.d/*.toml", "conf.d/a.toml", "none/*.toml"]', a=JOB)
    for leftover in ("a.toml~", "a.toml.dpkg-old", "._a.toml"):
        (home / "conf.d" / leftover).write_text(JOB)
    (home / "conf.d/.#a.toml").symlink_to("an editor's lock")
    (home / "conf.d/link.toml").symlink_to("a.toml")

    assert load(path).files.included == [str(home / "conf.d/a.toml")]


def test_run_reload_sees_included_files_come_change_and_go(saved, home):
    sources = Sources(saved(a="broken"))
    included, module = home / "conf.d/a.toml", home / "code/tasks.py"
    module.parent.mkdir()
    module.touch()

    included.write_text('python_path = ["code"]')
    assert sources.changed() == [str(included)]
    module.write_text("edited = True")
    assert sources.changed() == [str(module)]
    included.rename(renamed := included.with_stem("b"))
    assert sources.changed() == [str(included), str(renamed)]
    assert sources.changed() == []


def test_clients_and_the_daemon_agree_on_the_socket(saved):
    noise = [
        'schedules.a = {cron = "@daily", task = "t", args = [\n["socket"],\n  [1]\n]}',
        "commands.b.argv = ['sh', '-c', '''\n[ -e x ]\nsocket = \"decoy\"\n''']",
        'commands.c.argv = ["""\nstate_dir = "decoy"\n[log]"""]',
        'modules = [\n  # [a]\n  "a",\n]',
        '# socket = "decoy" \u2028[log]',
    ]
    places = [
        ['socket = "s"', "'socket' = '''\ns'''", '  "socket"="s" # ]', ""],
        ['state_dir = "d"', 'state_dir = """\\\n  d"""', ""],
    ]
    chance = random.Random(16)
    for _ in range(200):
        files = [['include = [\n"conf.d/*.toml",\n]'], [], []]
        for statement in [*noise, *map(chance.choice, places)]:
            file = chance.choice(files)
            file.insert(chance.randint(0, len(file)), statement)
        main, a, b = map("\n".join, files)
        path = saved(main + "\n[tokens]\n[queues.socket]", a=a, b=b)
        assert socket_in(path) == load(path).socket, files


def test_a_client_needs_no_included_file_if_the_main_one_has_the_socket(saved):
    assert socket_in(saved('include = ["gone.toml"]\nsocket = "/run/s"')) == "/run/s"


@pytest.mark.parametrize(
    ("main", "included"),
    [
        ('x = [\n[1] [2]\n]\nsocket = "s"', ""),
        ("socket = 5", ""),
        ('state_dir = "d"\n"socket" = /run/s', ""),
        ("include = [conf.d/*.toml]", 'socket = "s"'),
        (INCLUDE, "socket = /run/s"),
    ],
)
def test_a_client_never_guesses_past_a_mistake(saved, main, included):
    with pytest.raises(Misconfigured, match="fix it, or use --socket"):
        socket_in(saved(main, a=included))
