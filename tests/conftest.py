"""Options and the closing count. The process that directs the workers loads no deeper conftest."""


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run the slow variants of tests too")


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    kinds = [("passed",), ("failed", "error"), ("skipped", "xfailed")]
    passed, failed, skipped = (sum(len(stats.get(kind, [])) for kind in group) for group in kinds)
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
