"""The run-time sizes of an exported model: which values its caller may pass, and formulas in C."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from miopen_ir.codegen.sizes import spell_formula
from miopen_ir.frontends.program import Specialization, TensorSpec
from miopen_ir.model.size_text import derived_size
from miopen_ir.model.sizes import MAX_SYMBOL, is_dynamic, text_of, upper_bound
from miopen_ir.network.opening import as_scaled_symbol, named_sizes

_MOST_OF_ANY_FORMULA = 2**48  # No memory is as large, and no step on the way to such a value overflows.


class CallersSizes:
    """The array `sizes` has an entry for each name among the inputs' sizes, in the order of first use.

    A name that is a formula in the others, such as "h-2", has none.
    """

    def __init__(self, specs: Sequence[TensorSpec], given: Specialization) -> None:
        positions = named_sizes(specs)
        formulas = {name: given.shapes[input][dim] for name, ((input, dim), *_) in positions.items()}
        self.names = [name for name, formula in formulas.items() if derived_size(name, formulas) != formula]
        self._formulas = [formulas[name] for name in self.names]
        self._sources: dict[str, tuple[int, int]] = {}
        """For each symbol, the entry that gives it, and the multiple of the symbol that this entry is."""
        for index, formula in enumerate(self._formulas):
            if scaled := as_scaled_symbol(formula):
                multiple, symbol = scaled
                self._sources.setdefault(symbol.name, (index, multiple))

    def spell(self, size: int, array: str = "sizes") -> str:
        entries = {
            name: f"{array}[{index}]" if multiple == 1 else f"({array}[{index}]/{multiple})"
            for name, (index, multiple) in self._sources.items()
        }
        return spell_formula(size, entries) if is_dynamic(size) else text_of(size)

    def rules(self) -> Iterator[tuple[int, str, str]]:
        """What each entry must be, in words and as a condition in C. Those that give symbols come first."""
        for index, multiple in self._sources.values():
            scaled, entry = as_scaled_symbol(self._formulas[index]), f"sizes[{index}]"
            assert scaled is not None
            least, most = multiple * scaled[1].low, multiple * scaled[1].high
            words = f"at least {least}" if most + multiple > MAX_SYMBOL else f"from {least} to {most}"
            condition = f"{entry} >= {least} && {entry} <= {most}"
            if multiple > 1:
                words += f", and a multiple of {multiple}"
                condition += f" && {entry} % {multiple} == 0"
            yield index, words, condition
        sources = {index for index, _ in self._sources.values()}
        for index, formula in enumerate(self._formulas):
            if index not in sources:
                yield index, f"equal to {self.spell(formula)}", f"sizes[{index}] == {self.spell(formula)}"

    def checks(self, formulas: Iterable[int], conditions: Sequence[int]) -> Iterator[str]:
        """Statements that return why the sizes cannot be run. After them none of `formulas` overflows."""
        if not self.names:
            yield "(void)sizes;"
            return
        yield 'if (!sizes) return "the model has run-time sizes, but sizes is NULL";'
        too_large = 'return "the sizes are larger than the model was compiled for; see --typical";'
        for index in range(len(self.names)):
            yield f"if (sizes[{index}] > {MAX_SYMBOL}) {too_large}"
        rules = [
            f'if (!({test})) return "sizes[{index}] must be {words}";' for index, words, test in self.rules()
        ]
        yield from rules[: len(self._sources)]
        bound = upper_bound(*formulas, *conditions, *self._formulas)
        yield f"if ({self.spell(bound, '(double)sizes')} > {_MOST_OF_ANY_FORMULA:.1f}) {too_large}"
        yield from rules[len(self._sources) :]
        for condition in conditions:
            yield f"if ({self.spell(condition)} < 0) {too_large}"
