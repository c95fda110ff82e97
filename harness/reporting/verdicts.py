"""Says in plain words whether diffusion won."""

from harness.reporting.results import Results, Split
from harness.reporting.tables import metric_title, number


def verdict(results: Results, split: Split) -> str:
    column, test = split.headline, results.stars or "users"
    best = {cell.final.diffusion: cell for cell in reversed(column.ranked)}
    if len(best) < 2:
        return f"On {split.label} there is no {'baseline' if True in best else 'diffusion model'} to compare with."
    diffusion, baseline = (
        f"{results.title(best[kind])} ({number(column.spreads[best[kind]].mean)})" for kind in (True, False)
    )
    leads = column.ranked[0] is best[True]
    comparison = next(one for one in column.comparisons if one.other is best[not leads])
    if comparison.significant(test):
        outcome = "beats" if leads else "loses to"
    else:
        outcome = "cannot be tested against" if comparison.p[test] is None else "cannot be told apart from"
    sign = 1 if leads else -1
    facts = [f"The difference is {100 * sign * comparison.difference + 0:+.2f} points"]
    if comparison.interval:
        low, high = sorted(100 * sign * end + 0 for end in comparison.interval)
        facts.append(f"95% interval over users {low:+.2f} to {high:+.2f}")
    if comparison.p[test] is not None:
        facts.append(f"corrected p over {test} {p_value(comparison.p[test])}")
    unfinished = [results.title(cell) for cell in best.values() if not cell.final.converged]
    return (
        f"On {split.label}, the best diffusion model, {diffusion}, {outcome} the best baseline, {baseline}, in "
        f"{metric_title(column.metric)}. {'; '.join(facts)}."
        + (f" But {' and '.join(unfinished)} did not converge." if unfinished else "")
    )


def p_value(p: float | None) -> str:
    return "n/a" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
