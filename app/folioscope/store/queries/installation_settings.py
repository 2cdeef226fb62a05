from sqlalchemy import bindparam, delete, select

from folioscope.store.database import Transaction, build_insert, insert_missing_rows
from folioscope.store.rows import InstallationSettingRow, Json

# Built once: every search runs these several times, and building a statement costs more than running it.
_SELECT_VALUE = select(InstallationSettingRow.value).where(InstallationSettingRow.name == bindparam("name"))
_SELECT_VALUES = select(InstallationSettingRow.name, InstallationSettingRow.value).where(
    InstallationSettingRow.name.in_(bindparam("names"))
)


def get_value(tx: Transaction, name: str) -> Json | None:
    return tx.scalar(_SELECT_VALUE, {"name": name})


def get_values(tx: Transaction, names: list[str]) -> dict[str, Json]:
    """Read several values in one statement, and therefore from one snapshot."""
    return dict(tx.execute(_SELECT_VALUES, {"names": names}).all())


def set_default(tx: Transaction, name: str, default: Json) -> Json:
    """Store `default` unless `name` has a value, and return the stored value."""
    insert_missing_rows(tx, InstallationSettingRow, [{"name": name, "value": default}])
    return tx.get_one(InstallationSettingRow, name).value


def set_value(tx: Transaction, name: str, value: Json) -> None:
    statement = build_insert(tx, InstallationSettingRow).values(name=name, value=value)
    tx.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"value": statement.excluded.value}))


def remove_value(tx: Transaction, name: str) -> None:
    tx.execute(delete(InstallationSettingRow).where(InstallationSettingRow.name == name))
