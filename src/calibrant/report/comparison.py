"""The page of both `compare` commands: who leads, whether by chance, and the tables."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import ttest_ind_from_stats

from calibrant.calibration import binomial_interval
from calibrant.comparison import Comparison, Result, summarise
from calibrant.files import StrPath
from calibrant.report.comparison_figures import figures
from calibrant.report.page import Section, write_page


def write_comparison(path: StrPath, comparison: Comparison, subject: str) -> None:
    """Write the page. Tables give the mean over the seeds, and diagrams show the first seed."""
    tables = [Section(t.title, t.note, header=t.header, rows=t.rows) for t in comparison.tables()]
    if not comparison:
        return write_page(path, subject, "No method finished.", [], tables)
    means, headline = comparison.metrics(), comparison.presentation.headline
    best = max(means, key=lambda name: means[name][headline.key])
    verdict = f"{best} has the best {headline.title}: {means[best][headline.key]:.1%}."
    findings = [_lead(comparison, best)] if len(comparison) > 1 else []
    for key in ("ece", "sgece"):
        if errors := {name: mean[key] for name, mean in means.items() if key in mean}:
            findings.append(f"{min(errors, key=errors.__getitem__)} has the lowest {key.upper()}.")
    return write_page(path, subject, verdict, findings, tables + figures(comparison))


def _lead(comparison: Comparison, best: str) -> str:
    key, leader = comparison.presentation.headline.key, comparison[best]
    others = {name: results for name, results in comparison.items() if name != best}
    if key == "set_accuracy":
        close = [name for name, rival in others.items() if not _wins_by_rows(leader[0], rival[0])]
        beyond = "chance"
    elif len(leader) > 1:
        close = [name for name, rival in others.items() if not _wins_by_seeds(leader, rival, key)]
        beyond = "the spread of the seeds"
    else:
        return "With one seed, its lead could be chance. --seeds 3 shows the spread."
    if close:
        return f"Its lead over {', '.join(close)} could be chance."
    return f"Its lead over each other method is beyond {beyond}."


def _wins_by_rows(leader: Result, rival: Result) -> bool:
    """A sign test on the rows where just one of the two is right."""
    differ = leader.correct != rival.correct
    low, _ = binomial_interval(np.array(leader.correct[differ].sum()), np.array(differ.sum()))
    return bool(low > 0.5)


def _wins_by_seeds(leader: Sequence[Result], rival: Sequence[Result], key: str) -> bool:
    """Welch's test, at the sign test's level."""
    first, second = (
        (summary[key], summary[f"{key}_sd"], len(leader))
        for summary in (summarise(leader), summarise(rival))
    )
    return bool(ttest_ind_from_stats(*first, *second, equal_var=False).pvalue < 0.05)
