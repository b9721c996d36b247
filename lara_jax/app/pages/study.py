"""The page of a time study, for a manager."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from lara_jax.app.pages import page, study_tables
from lara_jax.app.pages.findings import findings, trust
from lara_jax.app.pages.strips import Strips, strips
from lara_jax.app.pages.tables import Table
from lara_jax.spec import ModelSpec
from lara_jax.study.study import Grouping, Study

_MOST_TIMELINES, _MOST_COMPARED = 12, 100


@dataclasses.dataclass(frozen=True)
class Layout:
    """Attributes:
    groups: the group of each activity.
    compare: the fact by which recordings are compared.
    cycle: the activity or step that starts a cycle.
    """

    groups: Mapping[str, str] | None = None
    compare: str | None = None
    cycle: str | None = None


def study_files(
    study: Study, spec: ModelSpec, notes: Sequence[str], layout: Layout
) -> dict[str, bytes]:
    grouping = study.grouped(layout.groups) if layout.groups else study.each
    tables = {table.name: table for table in _tables(study, spec, layout, grouping) if table}
    if layout.compare and "comparison" not in tables:
        count = f"{layout.compare} has {_values(study, layout.compare)}"
        notes = [
            *notes,
            f"Nothing is compared: it takes 2 to {_MOST_COMPARED} values, and {count}.",
        ]
    if layout.cycle and all(
        row[0] != layout.cycle for row in getattr(tables.get("cycles"), "rows", ())
    ):
        notes = [
            *notes,
            f"{layout.cycle} starts no cycle: it is not in most of them, or never comes twice.",
        ]
    order = [row[0] for row in tables.get("groups", tables["activities"]).rows]
    return page.page_files(
        "study.html",
        list(tables.values()),
        notes=notes,
        period=_period(study),
        findings=list(findings(study, tables)),
        trust=list(trust(study)),
        timelines=list(_timelines(study, grouping, order)),
        hidden_timelines=max(len(study.recordings) - _MOST_TIMELINES, 0),
    )


def _tables(
    study: Study, spec: ModelSpec, layout: Layout, grouping: Grouping
) -> Iterator[Table | None]:
    yield study_tables.activities(study)
    yield study_tables.recordings(study)
    yield study_tables.checks_needed(study)
    yield study_tables.review(study)
    if layout.groups:
        yield study_tables.groups(study, grouping)
    if layout.compare and 1 < _values(study, layout.compare) <= _MOST_COMPARED:
        yield study_tables.comparison(study, layout.compare, grouping)
    if cycles := study.cycles(layout.cycle):
        yield study_tables.cycles(cycles)
    if spec.attribute_names and "attributes" in spec.heads:
        yield study_tables.attributes(study, spec.attribute_names)
    if stepped := bool(study.segments["step"].is_not_null().any()):
        yield study_tables.steps(study)
    people = any(recording.person for recording in study.recordings)
    for column in ["step"] * stepped + ["person"] * people + ["recording"]:
        yield study_tables.shares_by(study, column)


def _values(study: Study, fact: str) -> int:
    return len({one.facts[fact] for one in study.recordings})


def _timelines(study: Study, grouping: Grouping, order: Sequence[str]) -> Iterator[Strips]:
    group = dict(zip(study.activities, grouping.members.argmax(axis=1), strict=True))
    for one in study.recordings[:_MOST_TIMELINES]:
        names = [grouping.names[group[segment.name]] for segment in one.segments]
        yield strips(one, names, list(dict.fromkeys([*order, *grouping.names])))


def _period(study: Study) -> str:
    """How much was recorded, of how many, and when."""
    count, people = len(study.recordings), len({r.person for r in study.recordings if r.person})
    minutes = round(float(study.segments["seconds"].sum()) / 60, 1)
    length = (
        "{} h {} min".format(*divmod(round(minutes), 60)) if minutes >= 60 else f"{minutes} min"
    )
    text = f"{length} in {count} recording{'s' * (count > 1)}"
    text += f" of {people} {'people' if people > 1 else 'person'}" * bool(people)
    moments = [
        " ".join(one.clock.readable(time or 0)).strip()
        for one in study.recordings
        for time in (one.segments[0].start, one.segments[-1].end)
        if one.clock
    ]
    if not any(moments):
        return f"{text}, without dates or clock times"
    return f"{text}, from {min(filter(None, moments))} to {max(moments)}"
