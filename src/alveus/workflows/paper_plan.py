"""From a paper's experiments and a cohort to jobs, or to the reason why there can be none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from alveus.cohort.classes import choose_classes
from alveus.cohort.cohort import Cohort
from alveus.methods.experiments import Experiment, Paper, Protocol
from alveus.methods.method import Method
from alveus.methods.registry import check_methods, choose_methods
from alveus.methods.settings import with_settings
from alveus.runtime.cache import digest
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.workflows.cross_validation import Job, Split, plan_jobs
from alveus.workflows.options import ReproduceOptions
from alveus.workflows.paper_splits import across_cohorts, by_person, by_scan, leaked_share, shape_by_person
from alveus.workflows.rows import labelled_rows
from alveus.workflows.study import Study, open_study, prepare_study, views_of

COLUMNS = ("paper", "person")  # whose split
PARTS = "parts"  # in the work folder: what rows share


@dataclass(frozen=True)
class Cell:
    """One experiment under one split."""

    experiment: Experiment
    column: str
    repeats: list[list[Job]] = field(default_factory=list)
    reason: str = ""  # why it cannot run
    notes: Sequence[str] = ()
    shape: str = ""  # of its split, in words

    @property
    def jobs(self) -> list[Job]:
        return [job for jobs in self.repeats for job in jobs]

    @property
    def leaked(self) -> float | None:
        """None where the split lets nobody cross."""
        rows = self.jobs[0].split.test.rows
        if rows["subject"].equals(rows["person"]):
            return None
        return leaked_share([job.split for job in self.jobs])


class Planner:
    """Opens a study for each of the paper's tasks, and plans the experiments on it."""

    def __init__(
        self, paper: Paper, cohort: Cohort, second: Cohort | None, options: ReproduceOptions, compute: Compute
    ) -> None:
        self.paper, self.cohort = paper, cohort
        self.options, self.compute = options, compute
        names = list(dict.fromkeys(experiment.method for experiment in paper.experiments))
        self.named = choose_methods(names, (), options.recipe, options.changes(), options.epochs)
        self.methods = {
            row.name: with_settings(self.named[row.method], row.changes) for row in paper.experiments
        }
        self.protocol: Protocol = replace(paper.protocol, folds=options.folds or paper.protocol.folds)
        self.main = self._open(cohort, options.classes or self._paper_classes())
        self.second = self._open_second(second) if second else None
        self.studies: list[Study] = []  # those that have been prepared

    def plan(self, experiments: Sequence[Experiment], work: Path) -> list[Cell]:
        cells = []
        for classes in dict.fromkeys(experiment.classes for experiment in experiments):
            cells += self._plan_task(classes, [row for row in experiments if row.classes == classes], work)
        return sorted(cells, key=lambda cell: experiments.index(cell.experiment))

    def _plan_task(self, classes: str, experiments: list[Experiment], work: Path) -> list[Cell]:
        try:
            choose_classes(self.cohort.table["label"], classes)
        except AlveusError:
            reason = f"It needs the labels {classes.replace(',', ', ')}."
            return [cell for row in experiments for cell in self._refused(row, reason)]
        study = self._open(self.cohort, classes) if classes else self.main
        cells, notes = [], {}
        for row in experiments:
            try:
                notes[row.name] = self._check(row, study)
            except AlveusError as error:
                cells += self._refused(row, str(error))
        if notes:
            study = self._prepare(study, {name: self.methods[name] for name in notes})
        for row in [row for row in experiments if row.name in notes]:
            least = self.methods[row.name].minimum_quality
            if poor := (study.scans.rows["quality"] < least).sum():
                notes[row.name].append(f"Scans of quality under {least:g} are left out: {poor}.")
            second = None
            if row.other_cohort and self.second:
                second = self._prepare(self.second, {row.name: self.methods[row.name]})
            for column in self.columns:
                try:
                    drawn = {seed: self._splits(column, study, second, seed) for seed in self._seeds}
                    repeats = [self._jobs(row, study, each[0], seed, work) for seed, each in drawn.items()]
                    shape = drawn[self.options.seed][1]
                    cells.append(Cell(row, column, repeats, notes=notes[row.name], shape=shape))
                except AlveusError as error:
                    cells.append(Cell(row, column, reason=str(error)))
        return cells

    @property
    def columns(self) -> tuple[str, ...]:
        return COLUMNS if self.options.split == "both" else (self.options.split,)

    @property
    def _seeds(self) -> list[int]:
        return [self.options.seed + 1000 * number for number in range(self.options.repeats)]

    def _check(self, row: Experiment, study: Study) -> list[str]:
        if row.needs_pairs and not study.task.paired:
            raise AlveusError("It needs pairs of T1 and PET.")
        if row.other_cohort and self.second is None:
            raise AlveusError("It needs a second cohort, given with --test.")
        return check_methods({row.method: self.methods[row.name]}, study.task)

    def _splits(self, column: str, study: Study, second: Study | None, seed: int) -> tuple[list[Split], str]:
        """The splits, and their shape in words."""
        scans, protocol, by_site = study.scans, self.protocol, self.options.by_site
        if second:
            split, in_both = across_cohorts(scans, second.scans, protocol, seed)
            return [split], f"a test on the second cohort. People left out, as they are in both: {in_both}"
        if column == "paper" and protocol.unit == "scan" and not scans.rows["subject"].is_unique:
            return by_scan(scans, protocol, seed), protocol.shape
        splits = by_person(scans, protocol, seed, by_site)
        return splits, shape_by_person(scans, protocol, splits, by_site)

    def _jobs(self, row: Experiment, study: Study, splits: list[Split], seed: int, work: Path) -> list[Job]:
        """Columns with the same splits, and rows with the same settings, get the same jobs, run once."""

        def planned(name: str) -> list[Job]:
            first = next(other for other, method in self.methods.items() if method == self.methods[name])
            return plan_jobs(first, self.methods[name], study.task, splits, seed, work)

        jobs = [
            replace(job, sitting=replace(job.sitting, name=f"{row.name}, fold {job.split.fold}"))
            for job in planned(row.name)
        ]
        if len(self.paper.sharing_with(row)) == 1:
            return jobs
        # What --set changes for this method alone may bear on the parts.
        targets = {target.rpartition(":"): value for target, value in self.options.changes().items()}
        own = digest({key: value for (only, _, key), value in targets.items() if only == row.method})
        owners = planned(row.shares_parts_with or row.name)
        return [
            replace(job, sitting=replace(job.sitting, shared=work / PARTS / owner.sitting.folder.name / own))
            for job, owner in zip(jobs, owners, strict=True)
        ]

    def _open_second(self, cohort: Cohort) -> Study:
        task = self.main.task
        rows, _ = labelled_rows(cohort.table, self.main.classes)
        if set(rows["label"]) != set(task.classes):
            raise AlveusError(f"The --test cohort needs scans of each class: {', '.join(task.classes)}.")
        second = self._open(replace(cohort, table=rows), list(task.classes), task.paired)
        if second.task != task:
            raise AlveusError(
                f"The --test cohort has {second.task.modality} scans, the first {task.modality}. "
                "Give two cohorts of one kind."
            )
        return second

    def _open(self, cohort: Cohort, classes: str | list[str] | None, pairs: bool | None = None) -> Study:
        pairs = self.options.pairs if pairs is None else pairs
        options = replace(self.options, classes=classes, pairs=pairs)  # type: ignore[arg-type]
        return open_study(cohort, options, self.compute, folded=False)

    def _prepare(self, study: Study, methods: dict[str, Method]) -> Study:
        self.studies.append(prepare_study(study, views_of(methods, study.task), self.options.independent))
        return self.studies[-1]

    def _paper_classes(self) -> str | None:
        try:
            choose_classes(self.cohort.table["label"], self.paper.classes)
        except AlveusError:
            return None
        return self.paper.classes

    def _refused(self, row: Experiment, reason: str) -> list[Cell]:
        return [Cell(row, column, reason=reason) for column in self.columns]
