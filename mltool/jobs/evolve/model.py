"""The `model` option: the inputs for which a saved model's prediction is highest, or lowest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from mltool.core.arrays import Floats
from mltool.core.errors import DataError, UsageError, listed, quoted, suggestion
from mltool.core.expressions import OperandType
from mltool.core.option_names import option
from mltool.core.text import folded, matching_name
from mltool.core.vector_expressions import Scope
from mltool.interfaces.dataset import MISSING, Categories, Column, Numbers
from mltool.jobs.evolve.formula import VariablesProblem
from mltool.jobs.evolve.goals import Goals, name_lookup
from mltool.jobs.evolve.variables import Choices, NumericRange, Variable, Variables, parse_variable
from mltool.modelfile.file import checksum
from mltool.modelfile.stored import StoredModel
from mltool.modelfile.supervised import SupervisedModel
from mltool.runtime.run import Run
from mltool.tables.cells.categories import CategorySpec
from mltool.tables.cells.dates import DateSpec
from mltool.tables.cells.inference import ColumnSpec, blank_column, column_for_expression
from mltool.tables.cells.numbers import NumberSpec


class ModelProblem(VariablesProblem):
    """A problem over a model's inputs. Those that are not variables are held at their training median or mode."""

    kind = "model"

    def __init__(self, source: str | StoredModel, declared: Sequence[str], goals: Goals, run: Run) -> None:
        stored = StoredModel.read(source)
        if not isinstance(stored.model, SupervisedModel):
            raise DataError(f"{stored.label} is a model of the kind {stored.kind}, which this command cannot use")
        self._model = stored.model
        self._run = run
        schema = self._model.schema
        target = self._model.target
        self._specs = {spec.name: spec for spec in schema.columns}
        self._profiles = dict(zip(schema.features, self._model.profile, strict=True))
        searchable = [name for name, spec in self._specs.items() if isinstance(spec, NumberSpec | CategorySpec)]
        super().__init__(Variables([self._parse_variable(text) for text in declared or searchable]), goals)
        self._fixed_inputs = {
            name: self._typical_value(spec) for name, spec in self._specs.items() if not self._is_varied(name)
        }
        self._probability_columns = {f"probability_{label}": index for index, label in enumerate(target.labels)}
        self._names = [*self._specs, "prediction", *self._probability_columns]
        goals.check_names(self._names, "input or output")
        categories = {name: spec.categories for name, spec in self._specs.items() if isinstance(spec, CategorySpec)}
        goals.check_texts(categories | ({"prediction": target.labels} if target.labels else {}), run)
        content = stored.file.content if stored.file else stored.content()
        self.identity = [checksum(content), *self.variables.by_name.values()]
        self.default_budget = min(100_000, max(10_000, 3000 * self.space.width))

    def _is_varied(self, name: str) -> bool:
        return name in self.variables.by_name

    def _parse_variable(self, text: str) -> Variable:
        """Parse a declaration of one of the model's inputs. A bare name may take any value that training saw."""
        given = None if text in self._specs or "=" not in text else parse_variable(text)
        typed_name = given.name if given else text
        if not (name := matching_name(typed_name, self._specs)):
            raise DataError(f"the model has no input {quoted(typed_name)}. {suggestion(typed_name, self._specs)}")
        spec = self._specs[name]
        if not isinstance(spec, NumberSpec | CategorySpec) or (given and given.length):
            raise UsageError(f"{option('var')} {quoted(text)}: only a single number or category can vary")
        if given:
            _check_domain(spec, given.domain)
        return Variable(name, given.domain if given else self._training_domain(spec))

    def _quantiles(self, name: str) -> Floats:
        if name not in self._profiles or (quantiles := self._profiles[name].quantiles) is None:
            raise UsageError(f"the model does not record the range of {quoted(name)}. Give it with {option('var')}.")
        return quantiles

    def _training_domain(self, spec: NumberSpec | CategorySpec) -> NumericRange | Choices:
        if isinstance(spec, CategorySpec):
            return Choices(spec.categories)
        quantiles = self._quantiles(spec.name)
        return NumericRange(float(quantiles[0]), float(quantiles[-1]), whole=not (quantiles % 1).any())

    def _typical_value(self, spec: ColumnSpec) -> Column:
        """Return a column of one row: the training median or mode, or else a missing value."""
        column = blank_column(spec)
        profile = self._profiles.get(spec.name)
        if isinstance(column, Numbers):
            quantiles = self._quantiles(spec.name)
            return replace(column, values=quantiles[[len(quantiles) // 2]])
        if isinstance(column, Categories) and profile and profile.counts is not None:
            return replace(column, codes=np.array([profile.counts.argmax()], np.int32))
        return column

    def _columns(self, points: Floats) -> dict[str, Column]:
        """Return the model's input columns, with a row for each point."""
        columns = {name: column.take(np.zeros(len(points), np.int64)) for name, column in self._fixed_inputs.items()}
        for name, decoded in self.variables.decode(points).items():
            spec = self._specs[name]
            domain = self.variables.by_name[name].domain
            if isinstance(spec, CategorySpec) and isinstance(domain, Choices):
                codes = np.array(list(map(spec.code, domain.texts)), np.int32)
                columns[name] = Categories(name, codes[decoded[:, 0].astype(np.int64)], spec.categories)
            else:
                columns[name] = Numbers(name, domain.numbers(decoded[:, 0]))
        return columns

    def _predict(self, points: Floats) -> Floats:
        return self._model.predict(self._model.schema.assemble(self._columns(points), len(points)), len(points))

    def scope(self, points: Floats) -> Scope:
        target = self._model.target
        inputs = self.input_scope(points)
        predictions = self._predict(points)

        def values(name: str, operand_type: OperandType) -> Any:
            if name in self._probability_columns:
                return predictions[:, [self._probability_columns[name]]]
            if name != "prediction":
                if self._is_varied(name):
                    return inputs(name, operand_type)
                return column_for_expression(self._fixed_inputs[name], operand_type)
            if operand_type == "text" and target.labels:
                return np.array(list(map(folded, target.labels)), object)[target.decide(predictions), None]
            if target.positive is not None:
                self._run.listener.note(f"as a number, `prediction` is the probability of {quoted(target.positive)}.")
            elif target.labels:
                example = next(iter(self._probability_columns))
                raise UsageError(f"the prediction is a class. Optimise a probability, such as `{example}`.")
            return predictions[:, [target.positive_class or 0]]

        return Scope(name_lookup(self._names, values), len(points), slack=inputs.slack)

    def details(self, point: Floats) -> dict[str, Any]:
        labels = self._model.target.labels
        [predicted] = self._predict(point[None]).tolist()
        outputs = {"prediction": labels[np.argmax(predicted)] if labels else predicted[0]}
        return {
            **super().details(point),
            "outputs": outputs | dict(zip(self._probability_columns, predicted, strict=False)),
        }

    def assess_best(self, point: Floats) -> dict[str, Any]:
        """Warn of extrapolation, and return the values of the inputs that were held fixed."""
        for name, column in self._columns(point[None]).items():
            quantiles = self._profiles[name].quantiles if name in self._profiles else None
            if not isinstance(column, Numbers) or quantiles is None:
                continue
            low, high = quantiles[[0, -1]]
            if not low <= column.values[0] <= high:
                self._run.listener.warn(
                    f"the best {quoted(name)}, {column.values[0]:g}, is outside the {low:g} to {high:g} "
                    "of training, so the model is extrapolating"
                )
        held = {name: _reported_value(self._specs[name], column) for name, column in self._fixed_inputs.items()}
        return {"held": held}


def _check_domain(spec: NumberSpec | CategorySpec, domain: NumericRange | Choices) -> None:
    """Refuse a domain that the input's type cannot take."""
    if isinstance(spec, NumberSpec):
        if isinstance(domain, Choices) and not domain.is_numeric:
            raise UsageError(f"{option('var')}: {quoted(spec.name)} is a number, not {listed(domain.texts)}")
    elif isinstance(domain, NumericRange):
        raise UsageError(f"{option('var')}: {quoted(spec.name)} has no range. List some of {listed(spec.categories)}")
    elif unknown := [text for text in domain.texts if spec.code(text) == MISSING]:
        hint = suggestion(unknown[0], spec.categories)
        raise DataError(f"{quoted(spec.name)} has no category {quoted(unknown[0])}. {hint}")


def _reported_value(spec: ColumnSpec, column: Column) -> float | str | None:
    """Return the value in a column of one row, as JSON has it."""
    if isinstance(column, Numbers):
        value = float(column.values[0])
        return str(np.datetime64(round(value * 86_400), "s")) if isinstance(spec, DateSpec) else value
    return column.categories[column.codes[0]] if isinstance(column, Categories) and column.codes[0] != MISSING else None
