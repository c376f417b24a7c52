"""The closing count. The process that directs the workers loads no conftest below this one."""


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    kinds = [("passed",), ("failed", "error"), ("skipped", "xfailed")]
    passed, failed, skipped = (sum(len(stats.get(kind, [])) for kind in group) for group in kinds)
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
