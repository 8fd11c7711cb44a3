"""A file that is dropped in, through the life of a real daemon."""


def test_reload_upgrade_and_check_all_read_included_files(daemon):
    (drop_ins := daemon.config.parent / "conf.d").mkdir()
    first, second = drop_ins / "a.toml", drop_ins / "b.toml"
    daemon.configure('include = ["conf.d/*.toml"]').start()

    first.write_text('[commands.greet]\nargv = ["echo", "hello"]')
    assert daemon.client.request("POST", "/v1/reload") == {"changed": ["commands"]}
    assert daemon.client.submit("greet").wait(30)["state"] == "succeeded"

    second.write_text(first.read_text())
    for command in ("reload", "upgrade", "check"):
        said = daemon.cli(command).stderr
        assert f"{second}: commands.greet: this is also set in {first}" in said

    second.write_text('[schedules.nightly]\ncron = "@daily"\ntask = "gret"')
    assert f"{second}: schedules.nightly: the daemon has no task" in daemon.cli("reload").stderr

    second.write_text('modules = ["dropped"]')
    (daemon.home / "dropped.py").write_text("import qdaemon\n@qdaemon.task\ndef one(): return 1")
    assert f"{second}: modules: a reload cannot change this" in daemon.cli("reload").stderr
    assert daemon.cli("upgrade").stdout.startswith(f"Upgraded the daemon at {daemon.socket} to ")
    assert daemon.submit("dropped.one").result(30) == 1
