"""Making room for categories that training never saw, which an anomaly detector must tell from missing values."""

from msgspec.structs import replace

from mltool.interfaces.dataset import Categories
from mltool.preparation.unsupervised import UnsupervisedData
from mltool.tables.cells.categories import RARE, CategorySpec, has_rare_category


def with_unseen_as_rare(data: UnsupervisedData) -> UnsupervisedData:
    """End each categorical feature with the category `RARE`, as which the schema reads an unseen one."""
    extended = {
        column.name: replace(column, categories=[*column.categories, RARE])
        for column in data.dataset.columns
        if isinstance(column, Categories)
        and column.name not in data.schema.ticks
        and not has_rare_category(column.categories)
    }
    specs = [
        replace(spec, categories=[*spec.categories, RARE])
        if isinstance(spec, CategorySpec) and spec.name in extended
        else spec
        for spec in data.schema.columns
    ]
    columns = [extended.get(column.name, column) for column in data.dataset.columns]
    return data._replace(dataset=replace(data.dataset, columns=columns), schema=replace(data.schema, columns=specs))
