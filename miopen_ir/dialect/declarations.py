"""The types that ops give to their attributes, and `plain`, which reads an attribute as a Python value.

    class ExampleOp(IRDLOperation):
        lanes = attr_def(INTEGER)
        unroll = opt_attr_def(FLAG)

    lanes, unroll = plain(op.lanes), bool(op.unroll)

A declaration is all that an attribute needs. The verifier checks its type, and refuses misspellings of its
name. The string that follows it in the class describes it in docs/dialect.md.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast, overload

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IntegerAttr, StringAttr, UnitAttr, i1
from xdsl.ir import Attribute, Data
from xdsl.irdl import AttrConstraint, VerificationContext
from xdsl.utils.exceptions import VerifyException

AttributeT = TypeVar("AttributeT", bound=Attribute, covariant=True)
ValueT = TypeVar("ValueT")


@dataclass(frozen=True)
class Expected(AttrConstraint[AttributeT]):
    """An xDSL constraint that can say in words what it accepts, for error messages and for the manual."""

    description: str
    base: type[AttributeT]
    test: Callable[[Any], bool] = lambda attribute: True
    complaint: str = "{subject} must be {description}, but is {found}"

    def accepts(self, attribute: Attribute) -> bool:
        return isinstance(attribute, self.base) and self.test(attribute)

    def check(self, name: str, attribute: Attribute) -> None:
        self._require(attribute, subject=f"'{name}'")

    def find(self, attributes: Mapping[str, Attribute], name: str) -> AttributeT | None:
        """Looks an attribute up by name and checks it. This is for those that no op's class declares."""
        found = attributes.get(name)
        if found is None:
            return None
        self.check(name, found)
        return cast(AttributeT, found)

    def verify(self, attr: Attribute, constraint_context: VerificationContext) -> None:
        """What xDSL calls. It does not say which of the op's attributes this is."""
        self._require(attr, subject="an attribute")

    def _require(self, attribute: Attribute, subject: str) -> None:
        if not self.accepts(attribute):
            message = self.complaint.format(subject=subject, description=self.description, found=attribute)
            raise VerifyException(message)

    def get_bases(self) -> set[type[Attribute]] | None:
        return None if self.base is Attribute else {self.base}

    def mapping_type_vars(self, type_var_mapping: Mapping[Any, Any]) -> Self:
        return self


def list_of(item_type: type[AttributeT], plural: str) -> Expected[ArrayAttr[AttributeT]]:
    def has_such_items(found: ArrayAttr[Attribute]) -> bool:
        return all(isinstance(item, item_type) for item in found.data)

    return Expected(f"a list of {plural}", ArrayAttr, has_such_items)


def one_of(choices: Iterable[str], called: str = "{subject}") -> Expected[StringAttr]:
    """A string that is one of `choices`, usually a `StrEnum`. Errors refer to the attribute as `called`."""
    *others, last = allowed = [str(choice) for choice in choices]
    description = f"{', '.join(others)} or {last}" if others else last
    complaint = called + " must be {description}, but is {found}"
    return Expected(description, StringAttr, lambda found: found.data in allowed, complaint)


FLAG_COMPLAINT = "{subject} takes no value: write it alone, or leave it out"

INTEGER: Expected[IntegerAttr] = Expected("an integer", IntegerAttr)
FLOAT: Expected[FloatAttr] = Expected("a float", FloatAttr)
STRING: Expected[StringAttr] = Expected("a string", StringAttr)
BOOLEAN: Expected[IntegerAttr] = Expected("true or false", IntegerAttr, lambda found: found.type == i1)
# A flag is there or not. It takes no value, since `unroll = false` would still count as there.
FLAG: Expected[UnitAttr] = Expected("a flag", UnitAttr, complaint=FLAG_COMPLAINT)
INTEGERS: Expected[ArrayAttr[IntegerAttr]] = list_of(IntegerAttr, "integers")
STRINGS: Expected[ArrayAttr[StringAttr]] = list_of(StringAttr, "strings")


@overload
def plain(attribute: IntegerAttr) -> int: ...
@overload
def plain(attribute: IntegerAttr | None) -> int | None: ...  # type: ignore[overload-overlap]
@overload
def plain(attribute: FloatAttr | None) -> float | None: ...
@overload
def plain(attribute: Data[ValueT]) -> ValueT: ...
@overload
def plain(attribute: Data[ValueT] | None) -> ValueT | None: ...
def plain(attribute: Attribute | None) -> object:
    """The number, string or other value that an attribute holds, or None if the attribute is absent."""
    if attribute is None:
        return None
    if isinstance(attribute, IntegerAttr) or type(attribute) is FloatAttr:
        return attribute.value.data
    return attribute.data if isinstance(attribute, Data) else None


@overload
def plain_list(attribute: ArrayAttr[IntegerAttr] | None) -> list[int]: ...
@overload
def plain_list(attribute: ArrayAttr[Data[ValueT]] | None) -> list[ValueT]: ...
def plain_list(attribute: ArrayAttr[Any] | None) -> list[Any]:
    """The values in a list attribute. A list that is absent counts as empty."""
    return [] if attribute is None else [plain(item) for item in attribute.data]
