"""What the plan for a heavy step is given: its operands' elements, and the store that finishes its own."""

from __future__ import annotations

from collections.abc import Callable

from argand.program.graph import Step, Value
from argand.schedule.expressions import Expressions
from argand.schedule.ir import Kernel, Result, Store
from argand.schedule.layout import Index, Layout, after_views, before_views
from argand.schedule.storage import Storage, fresh
from argand.types.dims import Dim


class Site(Expressions):
    """A step, with the elementwise work up to `final` as its epilogue. `views` lead from one to the other."""

    def __init__(self, storage: Storage, step: Step, final: Value, views: tuple[Step, ...] = ()) -> None:
        super().__init__(storage)
        self.storage = storage
        self.step, self.final, self.views = step, final, views
        self.origins[step.origin] = None

    def finish(self, index: Index, natural: Layout, suits: Callable[[Dim], bool] | None = None) -> Store:
        """The store for the element of the step's result at `index`. The step would like it laid out so.

        Unless the offset that it would have in its destination `suits`, it gets that, and is copied later.
        """
        result, final_index = self.step.outputs[0], after_views(self.views, index)
        self.given[result] = Result(result.dtype)

        def layout(at: Index) -> Dim:
            return natural(before_views(self.views, at))

        home = self.storage.home(self.final, layout)
        if suits and self.final in self.storage.fusion.destinations and not suits(home.layout(final_index)):
            home = fresh(self.final, layout)
        store = Store(home.buffer, home.layout(final_index), self.at(self.final, final_index))
        self.storage.placed[self.final] = home
        return store

    def finish_all(self, index: Index, natural: Layout) -> tuple[Store, ...]:
        """The same for a step whose results have one shape, and whose kernel can store several values."""
        storage, results, final_index = self.storage, self.step.outputs, after_views(self.views, index)
        self.given.update({result: Result(result.dtype) for result in results})
        finals = results if self.final in results else storage.fusion.made_with(self.final)
        homes = [storage.home(final, lambda at: natural(before_views(self.views, at))) for final in finals]
        elements = [self.at(final, final_index) for final in finals]
        storage.placed.update(zip(finals, homes))
        return tuple(Store(home.buffer, home.layout(final_index), x) for home, x in zip(homes, elements))

    def launch(self, kernel: Kernel) -> None:
        self.storage.launch(kernel, self.origins)
