"""A pytest plugin that ends each run by naming what was skipped. A skip's reason says how to get what is missing."""

import collections


def pytest_unconfigure(config):
    """Later than `pytest_terminal_summary`, so that this is the last output."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput"):
        return
    reports_by_reason = collections.defaultdict(list)
    for report in reporter.stats.get("skipped", []):
        reports_by_reason[report.longrepr[2].removeprefix("Skipped: ")].append(report)
    for reason, reports in sorted(reports_by_reason.items()):
        paths = ", ".join(sorted({report.nodeid.split("::")[0] for report in reports}))
        reporter.write_line(f"Skipped {len(reports)}: {reason}", yellow=True)
        reporter.write_line(f"    in {paths}")
